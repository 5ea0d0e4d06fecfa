#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "base/json_fwd.h"
#include "pool/transport/link.h"
#include "system/os/event_loop.h"

namespace covey::pool {

// A link in an event loop. A note is a JSON object with a "type", and may have a second part.
class Peer {
 public:
  using OnMessage = std::function<void(const Message&)>;
  using OnClosed = std::function<void(const Broken&)>;

  // Only `on_closed` may destroy the peer. A note that `on_message` cannot read closes it.
  Peer(EventLoop& loop, std::unique_ptr<Stream> stream, OnMessage on_message, OnClosed on_closed);

  void send(Kind kind, uint64_t id, const Json& note, std::string_view payload = {});
  void tell(const Json& note, std::string_view payload = {}) {
    send(Kind::kNote, 0, note, payload);
  }
  void refuse(uint64_t id, std::string_view reason);
  void send_blob(uint64_t id, const SharedMemory& blob);
  void close(Broken why) { link_.close(std::move(why)); }

  const Link& link() const { return link_; }
  void on_drained(Callback callback) { on_drained_ = std::move(callback); }

  // Returns for how many ticks in a row nothing has come. Ticks rather than a clock, so that a
  // process that was itself held up does not blame its peers.
  int tick();

 private:
  void receive();
  void flush();

  Link link_;
  FdWatch watch_;
  OnMessage on_message_;
  OnClosed on_closed_;
  Callback on_drained_;
  bool awaits_room_ = false;
  int silent_ticks_ = 0;
};

// A pool's `silence` is this many ticks.
inline constexpr int kTicksOfSilence = 10;

// Throws Json::exception.
Json note_in(const Message& message);

}  // namespace covey::pool
