#include "runtime/protocol/frame.h"

#include <endian.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/json.h"

namespace covey {
namespace {

struct Sizes {
  uint32_t header;
  uint32_t payload;
};

constexpr size_t kLargestFrame = size_t{1} << 30U;
constexpr size_t kFirstBuffer = 2048;
constexpr size_t kComfortableBuffer = size_t{256} << 10U;

}  // namespace

void append_frame(std::string& wire, const Json& header, std::string_view payload) {
  const size_t start = wire.size();
  wire.append(sizeof(Sizes), '\0');
  Json::to_msgpack(header, wire);
  const Sizes sizes{htole32(static_cast<uint32_t>(wire.size() - start - sizeof(Sizes))),
                    htole32(static_cast<uint32_t>(payload.size()))};
  std::memcpy(wire.data() + start, &sizes, sizeof sizes);
  wire += payload;
}

FrameReader::Result FrameReader::read_from(int fd, const Handler& handler) {
  // Most connections carry a few small frames, and a supervisor may have thousands of them.
  if (used_ == buffer_.size()) buffer_.resize(std::max(kFirstBuffer, 2 * used_));
  const ssize_t count = read(fd, buffer_.data() + used_, buffer_.size() - used_);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Result::kNothingYet;
  if (count <= 0) return Result::kClosed;
  used_ += static_cast<size_t>(count);
  if (used_ == buffer_.size() && used_ < kComfortableBuffer) buffer_.resize(2 * used_);
  return deliver(handler) ? Result::kRead : Result::kClosed;
}

bool FrameReader::feed(std::string_view bytes, const Handler& handler) {
  buffer_.replace(used_, std::string::npos, bytes);
  used_ += bytes.size();
  return deliver(handler);
}

bool FrameReader::deliver(const Handler& handler) {
  std::string_view rest(buffer_.data(), used_);
  while (rest.size() >= sizeof(Sizes)) {
    Sizes sizes{};
    std::memcpy(&sizes, rest.data(), sizeof sizes);
    const size_t header_size = le32toh(sizes.header);
    const size_t payload_size = le32toh(sizes.payload);
    if (header_size + payload_size > kLargestFrame) return false;
    if (rest.size() < sizeof sizes + header_size + payload_size) break;
    rest.remove_prefix(sizeof sizes);
    const Json header = Json::from_msgpack(rest.data(), rest.data() + header_size, true, false);
    if (!header.is_object()) return false;
    try {
      handler(header, rest.substr(header_size, payload_size));
    } catch (const Json::exception&) {
      return false;
    }
    rest.remove_prefix(header_size + payload_size);
  }
  if (rest.data() != buffer_.data()) std::memmove(buffer_.data(), rest.data(), rest.size());
  used_ = rest.size();
  return true;
}

}  // namespace covey
