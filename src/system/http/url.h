#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "system/http/tcp.h"

namespace covey {

struct Url {
  bool uses_tls = false;
  std::string user;  // NAME:PASSWORD, decoded.
  HostPort address;
  std::string path;  // Without a slash at its end.
};

// Only http and https.
std::optional<Url> parse_url(std::string_view text);

}  // namespace covey
