#include "packets.h"

#include <stdexcept>
#include <string>

#include "pool/transport/packet.h"

namespace covey::testing {
namespace {

constexpr size_t kLargestFuzzedBody = size_t{128} << 10U;

std::vector<std::string> read_in_pieces(std::string_view bytes, size_t piece) {
  pool::PacketReader reader(kLargestFuzzedBody);
  std::vector<pool::Packet> packets;
  for (size_t at = 0; at < bytes.size(); at += piece) reader.feed(bytes.substr(at, piece), packets);
  std::vector<std::string> messages;
  for (const pool::Packet& packet : packets) {
    if (!packet.body) continue;
    const auto parts = pool::split_body(packet.body->bytes);
    if (!parts) continue;
    std::vector<std::string_view> views;
    for (const std::span<char> part : *parts) views.emplace_back(part.data(), part.size());
    // Writing reads every byte of every part.
    std::string& again = messages.emplace_back(pool::body_size(views), '\0');
    pool::write_body(views, again.data());
    if (again.size() != packet.header.size) throw std::logic_error("a body has two layouts");
  }
  return messages;
}

}  // namespace

size_t exercise_packets(std::string_view bytes) {
  const std::vector<std::string> messages = read_in_pieces(bytes, bytes.size());
  for (const size_t piece : {1U, 23U}) {
    if (read_in_pieces(bytes, piece) != messages) throw std::logic_error("pieces read differently");
  }
  return messages.size();
}

}  // namespace covey::testing
