#pragma once

// Messages in both directions over a stream. Nothing blocks, and its owner watches fd().

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pool/transport/packet.h"
#include "pool/transport/segments.h"
#include "pool/transport/stream.h"

namespace covey::pool {

inline constexpr uint64_t kLargestMessage = uint64_t{64} << 30U;

struct Message {
  Kind kind = Kind::kNote;
  uint64_t id = 0;
  SharedMemory memory;                 // Its bytes are the body.
  std::vector<std::span<char>> parts;  // At least one.

  std::string_view text(size_t part = 0) const {
    return part < parts.size() ? std::string_view(parts[part].data(), parts[part].size()) : "";
  }
};

// A body that is sent many times, and on one machine never copied. Throws Error.
SharedMemory make_blob(Parts parts);

class Link {
 public:
  // What is sent before there is a stream, or before its handshake has ended, waits.
  void attach(std::unique_ptr<Stream> stream) { stream_ = std::move(stream); }
  int fd() const { return stream_ ? stream_->fd() : -1; }
  bool is_local() const { return stream_ && stream_->passes_files(); }
  bool is_open() const { return is_open_; }
  const std::optional<Broken>& failure() const { return failure_; }

  // These two only queue. The parts are copied. Throws Error if that takes too much memory.
  void send(Kind kind, uint64_t id, Parts parts);
  void send_blob(Kind kind, uint64_t id, const SharedMemory& blob);
  void flush();
  size_t backlog() const { return backlog_; }
  bool awaits_room() const { return awaits_room_; }
  // False once the peer has refused a write. What is in the backlog will never reach it.
  bool can_write() const { return can_write_; }

  // Takes the handshake a step further, or reads a fair amount. False if nothing came.
  bool receive(std::vector<Message>& messages);

  void close(Broken why);

  // To be called about once a second for as long as it returns true.
  bool sweep() { return has_segments_ = lender_.sweep(); }
  bool has_segments() const { return has_segments_; }

 private:
  struct Piece {
    std::string bytes;
    SharedMemory body;      // Sent in place of `bytes`.
    SharedMemory attached;  // Its file goes with the first byte.
    size_t sent = 0;
  };

  char* queue(const PacketHeader& header, size_t extra, SharedMemory attached = nullptr);
  void queue_body(const PacketHeader& header, SharedMemory body);
  bool send_in_segment(PacketHeader header, Parts parts);
  void shake_hands();
  bool read_some(std::vector<Message>& messages);
  Message open(Packet packet);

  std::unique_ptr<Stream> stream_;
  bool is_open_ = false;
  std::optional<Broken> failure_;
  std::deque<Piece> outgoing_;
  size_t backlog_ = 0;
  bool awaits_room_ = false;
  bool can_write_ = true;
  PacketReader reader_{kLargestMessage};
  std::vector<Packet> packets_;
  std::deque<Fd> files_;
  SegmentLender lender_;
  SegmentBorrower borrower_;
  bool has_segments_ = false;
};

}  // namespace covey::pool
