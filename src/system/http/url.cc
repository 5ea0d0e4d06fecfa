#include "system/http/url.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include <algorithm>

#include "base/base64.h"
#include "base/format.h"
#include "base/text.h"
#include "system/http/client.h"
#include "system/os/system.h"

namespace covey {
namespace {

std::string in_either_case(const std::string& name) {
  const std::string value = get_env(name).value_or("");
  return value.empty() ? get_env(lower(name)).value_or("") : value;
}

bool is_in_network(const std::string& host, std::string_view network) {
  const size_t slash = network.find('/');
  const int64_t bits = parse_integer(network.substr(slash + 1)).value_or(-1);
  in_addr base{};
  in_addr address{};
  return bits >= 0 && bits <= 32 &&
         inet_pton(AF_INET, std::string(network.substr(0, slash)).c_str(), &base) == 1 &&
         inet_pton(AF_INET, host.c_str(), &address) == 1 &&
         uint64_t{ntohl(base.s_addr ^ address.s_addr)} >> (32 - bits) == 0;
}

bool is_exempt(const HostPort& address, std::string_view pattern) {
  if (pattern == "*" || pattern == address.text()) return true;
  if (contains(pattern, "/")) return is_in_network(address.host, pattern);
  take_while(pattern, "*.");
  return !pattern.empty() && lower("." + address.host).ends_with("." + lower(pattern));
}

}  // namespace

std::optional<Url> parse_url(std::string_view text) {
  const size_t mark = text.find("://");
  const std::string scheme = lower(text.substr(0, mark));
  if (mark == std::string_view::npos || (scheme != "http" && scheme != "https"))
    return std::nullopt;
  text.remove_prefix(mark + 3);
  std::string authority(text.substr(0, text.find('/')));
  Url url{.uses_tls = scheme == "https", .path = std::string(text.substr(authority.size()))};
  url.path.erase(url.path.find_last_not_of('/') + 1);
  if (const size_t at = authority.rfind('@'); at != std::string::npos) {
    url.user = url_decode(authority.substr(0, at));
    authority.erase(0, at + 1);
  }
  auto address = parse_host_port(authority);
  if (!address) address = parse_host_port(authority + (url.uses_tls ? ":443" : ":80"));
  if (!address || address->host.empty() || !only_alphanumeric_or(url.path, "/-._~%:"))
    return std::nullopt;
  url.address = *address;
  return url;
}

std::string proxy_from_environment(const Url& url) {
  const bool is_direct =
      url.address.is_loopback() ||
      std::ranges::any_of(split(in_either_case("NO_PROXY"), ','), [&](const std::string& pattern) {
        return is_exempt(url.address, trim(pattern));
      });
  return is_direct ? "" : in_either_case(url.uses_tls ? "HTTPS_PROXY" : "HTTP_PROXY");
}

Fd connect_through_proxy(const std::string& proxy, const HostPort& address, Duration patience) {
  const auto url = parse_url(contains(proxy, "://") ? proxy : "http://" + proxy);
  if (!url || url->uses_tls) throw Error("a proxy has to be like http://HOST:PORT");
  HttpRequest request{"CONNECT", address.text(), {}, {{"Host", address.text()}}};
  if (!url->user.empty())
    request.headers.emplace_back("Proxy-Authorization", "Basic " + encode_base64(url->user));
  HttpClient tunnel;
  tunnel.send([&] { return std::make_unique<Connection>(connect_tcp(url->address, patience)); },
              request, patience);
  const int status = tunnel.read_head(patience).status;
  if (status != 200)
    throw ConnectionError(format("the proxy at {} answered {}", url->address.text(), status));
  return Fd(fcntl(tunnel.fd(), F_DUPFD_CLOEXEC, 0));
}

}  // namespace covey
