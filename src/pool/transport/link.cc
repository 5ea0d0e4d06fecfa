#include "pool/transport/link.h"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "base/error.h"
#include "base/format.h"

namespace covey::pool {
namespace {

constexpr size_t kReadSize = size_t{64} << 10U;
constexpr size_t kFairShare = size_t{1} << 20U;
constexpr size_t kMostUnclaimedFiles = 4;

SharedMemory filled_with(Parts parts, SharedMemory (*allocate)(size_t)) {
  const size_t size = body_size(parts);
  SharedMemory memory = size <= kLargestMessage ? allocate(size) : nullptr;
  if (!memory) {
    throw Error(format("there is no room for a message of {}; the limit is {}",
                       format_size(static_cast<int64_t>(size)), format_size(kLargestMessage)));
  }
  write_body(parts, memory->bytes.data());
  return memory;
}

Broken nonsense() {
  return {"it sent a message that makes no sense, or that there is no room for"};
}

}  // namespace

SharedMemory make_blob(Parts parts) { return filled_with(parts, lasting_memory); }

void Link::send(Kind kind, uint64_t id, Parts parts) {
  if (failure_) return;
  const PacketHeader header{.kind = kind, .id = id, .size = body_size(parts)};
  if (header.size < kWorthSharing) {
    write_body(parts, queue(header, header.size));
  } else if (!send_in_segment(header, parts)) {
    queue_body(header, filled_with(parts, heap_memory));
  }
}

bool Link::send_in_segment(PacketHeader header, Parts parts) {
  if (!is_local() || header.size > kLargestMessage) return false;
  std::optional<SegmentLender::Loan> loan = lender_.lend(header.size);
  if (!loan) return false;
  has_segments_ = true;
  write_body(parts, loan->body);
  header.slot = loan->slot;
  header.carriage = loan->file ? Carriage::kNewSegment : Carriage::kSegment;
  SharedMemory attached;
  if (loan->file) (attached = std::make_shared<Memory>())->file = std::move(loan->file);
  queue(header, 0, std::move(attached));
  return true;
}

void Link::send_blob(Kind kind, uint64_t id, const SharedMemory& blob) {
  if (failure_) return;
  PacketHeader header{
      .carriage = Carriage::kLasting, .kind = kind, .id = id, .size = blob->bytes.size()};
  if (blob->file && is_local()) {
    header.carriage = Carriage::kFile;
    queue(header, 0, blob);
  } else {
    queue_body(header, blob);
  }
}

char* Link::queue(const PacketHeader& header, size_t extra, SharedMemory attached) {
  if (attached || outgoing_.empty() || outgoing_.back().body ||
      outgoing_.back().bytes.size() >= kReadSize) {
    outgoing_.push_back({.attached = std::move(attached)});
  }
  std::string& bytes = outgoing_.back().bytes;
  const size_t start = bytes.size();
  bytes.resize(start + sizeof header + extra);
  std::memcpy(bytes.data() + start, &header, sizeof header);
  backlog_ += sizeof header + extra;
  return bytes.data() + start + sizeof header;
}

void Link::queue_body(const PacketHeader& header, SharedMemory body) {
  queue(header, 0);
  backlog_ += body->bytes.size();
  outgoing_.push_back({.body = std::move(body)});
}

void Link::flush() {
  if (!is_open_) {
    shake_hands();
    if (!is_open_) return;
  }
  try {
    awaits_room_ = false;
    while (can_write_ && !outgoing_.empty() && !awaits_room_) {
      Piece& piece = outgoing_.front();
      const std::string_view bytes =
          piece.body ? std::string_view(piece.body->bytes.data(), piece.body->bytes.size())
                     : piece.bytes;
      const Fd none;
      const size_t count =
          stream_->write(bytes.substr(piece.sent), piece.attached ? piece.attached->file : none);
      awaits_room_ = count == 0;
      if (count > 0) piece.attached.reset();
      backlog_ -= count;
      piece.sent += count;
      if (piece.sent == bytes.size()) outgoing_.pop_front();
    }
  } catch (const Broken&) {
    // What the peer sent before it went is still to be read, and then reading fails too.
    can_write_ = false;
    shutdown(fd(), SHUT_RDWR);
  }
}

void Link::shake_hands() {
  if (!stream_ || failure_) return;
  try {
    const Stream::Handshake state = stream_->shake_hands();
    is_open_ = state == Stream::Handshake::kDone;
    awaits_room_ = state == Stream::Handshake::kAwaitsRoom;
  } catch (Broken& broken) {
    close(std::move(broken));
  }
}

bool Link::receive(std::vector<Message>& messages) {
  if (!is_open_) {
    flush();
    return is_open_;
  }
  try {
    return read_some(messages);
  } catch (Broken& broken) {
    close(std::move(broken));
    return false;
  }
}

bool Link::read_some(std::vector<Message>& messages) {
  std::array<char, kReadSize> scratch;
  size_t total = 0;
  while (total < kFairShare || stream_->holds_data()) {
    const bool is_direct = reader_.gap().size() >= kReadSize;
    const std::span<char> room = is_direct ? reader_.gap() : scratch;
    const size_t count = stream_->read(room, files_);
    total += count;
    packets_.clear();
    if (is_direct) reader_.filled(count, packets_);
    const bool makes_sense = is_direct || reader_.feed({scratch.data(), count}, packets_);
    for (Packet& packet : packets_) messages.push_back(open(std::move(packet)));
    if (!makes_sense || files_.size() > kMostUnclaimedFiles) throw nonsense();
    // With nothing half read, another try would most likely be a wasted system call.
    if (count == 0 || (reader_.gap().empty() && !stream_->holds_data())) break;
  }
  return total > 0;
}

Message Link::open(Packet packet) {
  const PacketHeader& header = packet.header;
  Fd file;
  if (header.carriage == Carriage::kFile || header.carriage == Carriage::kNewSegment) {
    if (files_.empty()) throw nonsense();
    file = std::move(files_.front());
    files_.pop_front();
  }
  SharedMemory body = std::move(packet.body);
  if (header.carriage == Carriage::kFile) {
    body = map_file(std::move(file), header.size, Writes::kPrivate);
  } else if (!body) {
    body = borrower_.borrow(header.slot, header.size, std::move(file));
  }
  auto parts = body ? split_body(body->bytes) : std::nullopt;
  if (!parts) throw nonsense();
  return {header.kind, header.id, std::move(body), std::move(*parts)};
}

void Link::close(Broken why) {
  if (failure_) return;
  failure_ = std::move(why);
  is_open_ = awaits_room_ = false;
  if (stream_) shutdown(fd(), SHUT_RDWR);
  outgoing_.clear();
  backlog_ = 0;
  reader_ = PacketReader(0);
  packets_.clear();
  files_.clear();
  lender_.let_go_of_all();
  borrower_ = {};
}

}  // namespace covey::pool
