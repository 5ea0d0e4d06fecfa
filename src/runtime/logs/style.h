#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/format.h"

namespace covey {

enum class Style : uint8_t {
  kBold = 1,
  kDim = 2,
  kRed = 31,
  kGreen = 32,
  kYellow = 33,
  kCyan = 36
};

inline std::string styled(std::string_view text, Style style, bool colour) {
  return colour ? format("\x1b[{}m{}\x1b[0m", static_cast<int>(style), text) : std::string(text);
}

}  // namespace covey
