#pragma once

#include <functional>
#include <memory>
#include <string>

#include "system/http/connection.h"
#include "system/http/url.h"

namespace covey {

// The proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose for `url`. Empty for none.
std::string proxy_from_environment(const Url& url);

// Starts TLS with an https proxy, which has to prove that it is `host`.
using ProxyHandshake = std::function<void(Connection& connection, const std::string& host)>;

// A connection to `address` through an http, https or socks5 proxy, which resolves its name.
// Throws ConnectionError, or Error for what trying again cannot mend. No message has the password.
std::unique_ptr<Connection> connect_through_proxy(const std::string& proxy, const HostPort& address,
                                                  const ProxyHandshake& start_tls,
                                                  Duration patience);

}  // namespace covey
