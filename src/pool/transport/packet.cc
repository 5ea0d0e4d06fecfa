#include "pool/transport/packet.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

namespace covey::pool {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(PacketHeader) == 24);

constexpr size_t kWord = sizeof(uint64_t);
constexpr size_t kAlignment = 64;

size_t start_of_part(size_t index, size_t end_of_last) {
  return index == 0 ? end_of_last : (end_of_last + kAlignment - 1) / kAlignment * kAlignment;
}

uint64_t word_at(const char* words, size_t index) {
  uint64_t word = 0;
  std::memcpy(&word, words + index * kWord, kWord);
  return word;
}

void set_word(char* words, size_t index, uint64_t word) {
  std::memcpy(words + index * kWord, &word, kWord);
}

// One core alone does not use all of the memory's bandwidth.
void copy_part(std::string_view part, char* to) {
  constexpr size_t kLeastShare = size_t{8} << 20U;
  constexpr size_t kMostThreads = 4;
  size_t threads = std::min(part.size() / kLeastShare, kMostThreads);
  if (threads > 1) threads = std::min<size_t>(threads, std::thread::hardware_concurrency());
  std::vector<std::jthread> helpers;
  try {
    for (; threads > 1; --threads) {
      const size_t share = part.size() / threads;
      helpers.emplace_back([=] { part.copy(to, share); });
      part.remove_prefix(share);
      to += share;
    }
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): this thread does the rest.
  }
  part.copy(to, part.size());
}

}  // namespace

size_t body_size(Parts parts) {
  size_t end = kWord * (1 + parts.size());
  for (size_t index = 0; index < parts.size(); ++index) {
    end = start_of_part(index, end) + parts[index].size();
  }
  return end;
}

void write_body(Parts parts, char* body) {
  set_word(body, 0, parts.size());
  size_t end = kWord * (1 + parts.size());
  for (size_t index = 0; index < parts.size(); ++index) {
    const size_t start = start_of_part(index, end);
    set_word(body, 1 + index, parts[index].size());
    std::memset(body + end, 0, start - end);
    copy_part(parts[index], body + start);
    end = start + parts[index].size();
  }
}

std::optional<std::vector<std::span<char>>> split_body(std::span<char> body) {
  if (body.size() < kWord) return std::nullopt;
  const uint64_t count = word_at(body.data(), 0);
  if (count == 0 || count >= body.size() / kWord) return std::nullopt;
  std::vector<std::span<char>> parts;
  size_t end = kWord * (1 + count);
  for (size_t index = 0; index < count; ++index) {
    const size_t start = start_of_part(index, end);
    const uint64_t size = word_at(body.data(), 1 + index);
    if (start > body.size() || size > body.size() - start) return std::nullopt;
    parts.push_back(body.subspan(start, size));
    end = start + size;
  }
  if (end != body.size()) return std::nullopt;
  return parts;
}

bool PacketReader::feed(std::string_view bytes, std::vector<Packet>& packets) {
  while (!bytes.empty() && !is_lost_) {
    const std::span<char> room = current_.body ? gap() : std::span(header_).subspan(received_);
    const size_t count = bytes.copy(room.data(), room.size());
    bytes.remove_prefix(count);
    if (current_.body) {
      filled(count, packets);
    } else {
      received_ += count;
      if (received_ == header_.size()) is_lost_ = !begin_packet(packets);
    }
  }
  return !is_lost_;
}

bool PacketReader::begin_packet(std::vector<Packet>& packets) {
  received_ = 0;
  const auto header = std::bit_cast<PacketHeader>(header_);
  if (header.magic != PacketHeader::kMagic || header.carriage > Carriage::kNewSegment ||
      header.kind > Kind::kFailure || header.size < kWord || header.size > largest_) {
    return false;
  }
  if (header.carriage > Carriage::kLasting) {
    packets.push_back({header});
    return true;
  }
  const bool lasts = header.carriage == Carriage::kLasting;
  current_ = {header, lasts ? lasting_memory(header.size) : heap_memory(header.size)};
  return current_.body != nullptr;
}

std::span<char> PacketReader::gap() {
  return current_.body ? current_.body->bytes.subspan(received_) : std::span<char>();
}

void PacketReader::filled(size_t count, std::vector<Packet>& packets) {
  received_ += count;
  if (!gap().empty()) return;
  received_ = 0;
  packets.push_back(std::exchange(current_, {}));
}

}  // namespace covey::pool
