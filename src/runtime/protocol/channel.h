#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/protocol/frame.h"
#include "system/os/event_loop.h"

namespace covey {

// Frames in both directions over a socket, without ever blocking.
class Channel {
 public:
  // Only `on_closed` may destroy the channel.
  Channel(EventLoop& loop, Fd socket, FrameReader::Handler on_frame, Callback on_closed);

  // What the peer has not taken yet is kept. The sender bounds that through backlog().
  void send(const Json& header, std::string_view payload = {});
  size_t backlog() const { return outgoing_.size() - sent_; }

  // The peer reads what has been sent, and then the end.
  void shut_down();

  // Blocks until the backlog is sent, for a sender that is about to exit.
  void finish(std::optional<Duration> patience = std::nullopt);

 private:
  void receive();
  void write_some();
  void flush();

  FdWatch watch_;
  FrameReader reader_;
  FrameReader::Handler on_frame_;
  Callback on_closed_;

  std::string outgoing_;
  size_t sent_ = 0;
  bool awaiting_room_ = false;
};

}  // namespace covey
