// Beast's WebSocket needs an Asio stream, which a Connection is not, and the framing is short.

#include "system/http/websocket.h"

#include <array>
#include <cstring>

#include "system/os/system.h"

namespace covey {
namespace {

constexpr unsigned char kContinuation = 0;
constexpr unsigned char kBinary = 2;
constexpr unsigned char kClose = 8;
constexpr unsigned char kPing = 9;
constexpr unsigned char kPong = 10;
constexpr uint64_t kLargestPiece = uint64_t{16} << 20U;

}  // namespace

WebSocket::WebSocket(Connection& connection, std::string unread)
    : connection_(connection), buffer_(std::move(unread)) {}

void WebSocket::send(std::string_view message) { send_frame(kBinary, message); }
void WebSocket::ping() { send_frame(kPing, {}); }

void WebSocket::send_frame(unsigned char opcode, std::string_view payload) {
  const size_t size = payload.size();
  const size_t size_bytes = size < 126 ? 0 : size < 65536 ? 2 : 8;
  std::string frame{static_cast<char>(0x80U | opcode),
                    static_cast<char>(0x80U | (size_bytes == 0   ? size
                                               : size_bytes == 2 ? 126
                                                                 : 127))};
  for (size_t i = size_bytes; i-- > 0;) frame += static_cast<char>(size >> (8 * i));
  const auto half = static_cast<uint32_t>(random_number());
  const uint64_t mask = uint64_t{half} << 32U | half;
  frame.append(reinterpret_cast<const char*>(&mask), 4);
  const size_t start = frame.size();
  frame.append(payload).append(sizeof mask, '\0');
  for (size_t at = start; at < start + size; at += sizeof mask) {
    uint64_t word = 0;
    std::memcpy(&word, &frame[at], sizeof word);
    word ^= mask;
    std::memcpy(&frame[at], &word, sizeof word);
  }
  frame.resize(start + size);
  connection_.write(frame, std::chrono::minutes(2));
}

bool WebSocket::receive(const Sink& sink) {
  for (auto arrival = Connection::Arrival::kBytes; deliver(sink);
       arrival = connection_.read_now(buffer_)) {
    if (arrival != Connection::Arrival::kBytes) return arrival == Connection::Arrival::kNothing;
  }
  return false;
}

bool WebSocket::deliver(const Sink& sink) {
  std::string_view rest = buffer_;
  while (rest.size() >= 2) {
    const auto byte = [&](size_t at) { return static_cast<unsigned char>(rest[at]); };
    uint64_t size = byte(1) & 127U;
    const size_t head = size < 126 ? 2 : size == 126 ? 4 : 10;
    if (rest.size() < head) break;
    if (head > 2) size = 0;
    for (size_t at = 2; at < head; ++at) size = size << 8U | byte(at);
    if (size > kLargestPiece) throw ConnectionError("a WebSocket frame is too large");
    if (rest.size() < head + size) break;
    const unsigned opcode = byte(0) & 15U;
    const std::string_view payload = rest.substr(head, size);
    rest.remove_prefix(head + size);
    if (opcode == kClose) return false;
    if (opcode == kPing) send_frame(kPong, payload);
    if (opcode < kClose) sink(payload, opcode != kContinuation);
  }
  buffer_.erase(0, buffer_.size() - rest.size());
  return true;
}

}  // namespace covey
