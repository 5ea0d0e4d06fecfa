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

// The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for `url`. Empty for none.
std::string proxy_from_environment(const Url& url);

// A connection to `address`, tunnelled through an HTTP proxy. Throws Error or ConnectionError.
Fd connect_through_proxy(const std::string& proxy, const HostPort& address, Duration patience);

}  // namespace covey
