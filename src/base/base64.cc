#include "base/base64.h"

#include <boost/beast/core/detail/base64.hpp>

namespace covey {

namespace base64 = boost::beast::detail::base64;

std::string encode_base64(std::string_view bytes) {
  std::string text(base64::encoded_size(bytes.size()), '\0');
  base64::encode(text.data(), bytes.data(), bytes.size());
  return text;
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == '=' || c == '\n' || c == '\r' || c == ' '; });
  std::string bytes(digits.size(), '\0');
  const auto [written, read] = base64::decode(bytes.data(), digits.data(), digits.size());
  bytes.resize(written);
  return read == digits.size() ? std::optional(bytes) : std::nullopt;
}

}  // namespace covey
