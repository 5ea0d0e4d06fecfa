#pragma once

// The wire format between Covey's own processes: two little-endian 32-bit sizes, a MessagePack map
// (which, unlike JSON, carries any bytes in a string), and a raw payload.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace covey {

// Raised when a message changes in a way that an older peer would misread. New messages and new
// keys need no change: a receiver skips what it does not know.
inline constexpr int kProtocolVersion = 3;

void append_frame(std::string& wire, const Json& header, std::string_view payload = {});

class FrameReader {
 public:
  using Handler = std::function<void(const Json& header, std::string_view payload)>;
  enum class Result : uint8_t { kRead, kNothingYet, kClosed };

  // Reads once and hands on each whole frame. A frame that makes no sense closes the connection.
  Result read_from(int fd, const Handler& handler);

  // The same for bytes that came some other way. False if a frame makes no sense.
  bool feed(std::string_view bytes, const Handler& handler);

 private:
  bool deliver(const Handler& handler);

  std::string buffer_;
  size_t used_ = 0;
};

}  // namespace covey
