#pragma once

// The wire format of a pool. A packet is a header and a body, and the body is a list of parts:
// their number, their sizes, and then each of them. Parts after the first are aligned, so that
// arrays can be used where they lie. Numbers are little-endian.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "pool/transport/memory.h"

namespace covey::pool {

// Both ends must say the same. It changes when an older peer would misread a message.
inline constexpr std::string_view kWireVersion = "covey-pool/2";

// What a message is to the programs at the ends. From kReply on, it answers the one with its id.
enum class Kind : uint8_t { kNote, kBlob, kCall, kReply, kFailure };

// Where the body is.
enum class Carriage : uint8_t {
  kInline,      // It follows.
  kLasting,     // It follows, and the receiver may pass it on to others.
  kFile,        // In the file that came with the header.
  kSegment,     // In the segment that the sender lent under `slot` before.
  kNewSegment,  // In the file that came with the header, which from now on is that segment.
};

struct PacketHeader {
  static constexpr uint32_t kMagic = 0x31595643;

  uint32_t magic = kMagic;
  Carriage carriage = Carriage::kInline;
  Kind kind = Kind::kNote;
  uint16_t slot = 0;
  uint64_t id = 0;
  uint64_t size = 0;
};

using Parts = std::span<const std::string_view>;

size_t body_size(Parts parts);
void write_body(Parts parts, char* body);
// Absent if the sizes do not add up.
std::optional<std::vector<std::span<char>>> split_body(std::span<char> body);

struct Packet {
  PacketHeader header;
  SharedMemory body;  // Null unless it followed the header.
};

class PacketReader {
 public:
  explicit PacketReader(uint64_t largest) : largest_(largest) {}

  // Appends the packets that these bytes complete. False for nonsense, after which nothing is read.
  bool feed(std::string_view bytes, std::vector<Packet>& packets);

  // What the current body still lacks. A large one is best read straight into this.
  std::span<char> gap();
  void filled(size_t count, std::vector<Packet>& packets);

 private:
  bool begin_packet(std::vector<Packet>& packets);

  uint64_t largest_;
  std::array<char, sizeof(PacketHeader)> header_{};
  size_t received_ = 0;  // Of the body if there is one, else of the header.
  Packet current_;
  bool is_lost_ = false;
};

}  // namespace covey::pool
