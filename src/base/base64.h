#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace covey {

std::string encode_base64(std::string_view bytes);

// Line breaks, spaces and padding are skipped.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace covey
