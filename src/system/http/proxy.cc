#include "system/http/proxy.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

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

struct Proxy {
  Url url;
  bool is_socks = false;
};

Proxy parse_proxy(const std::string& text) {
  const size_t mark = text.find("://");
  const std::string scheme = mark == std::string::npos ? "http" : lower(text.substr(0, mark));
  const std::string rest = mark == std::string::npos ? text : text.substr(mark + 3);
  const bool is_socks = scheme == "socks5" || scheme == "socks5h";
  auto url = parse_url((is_socks ? "http" : scheme) + "://" + rest);
  if (!url) {
    throw Error(
        "a proxy has to be like http://HOST:PORT, https://HOST:PORT or socks5://HOST:PORT, with "
        "any NAME:PASSWORD@ percent-encoded");
  }
  const std::string_view authority = std::string_view(rest).substr(0, rest.find('/'));
  if (is_socks && !parse_host_port(authority.substr(authority.rfind('@') + 1)))
    url->address.port = 1080;
  if (!url->user.empty() && !contains(url->user, ":")) url->user += ":";
  return {*url, is_socks};
}

[[noreturn]] void refuse_credentials(const Url& proxy) {
  throw Error(format("the proxy at {} {}", proxy.address.text(),
                     proxy.user.empty() ? "wants a name and a password; put NAME:PASSWORD@ before "
                                          "its host"
                                        : "does not accept that name and password"),
              kExitUnavailable);
}

std::unique_ptr<Connection> tunnel_over_http(std::unique_ptr<Connection> connection,
                                             const Url& proxy, const HostPort& address,
                                             Duration patience) {
  HttpRequest request{"CONNECT", address.text(), {}, {{"Host", address.text()}}};
  if (!proxy.user.empty())
    request.headers.emplace_back("Proxy-Authorization", "Basic " + encode_base64(proxy.user));
  HttpClient tunnel;
  tunnel.send([&] { return std::move(connection); }, request, patience);
  const int status = tunnel.read_head(patience).status;
  if (status == 407 || status == 401) refuse_credentials(proxy);
  if (status != 200) throw ConnectionError(format("it answered {}", status));
  return tunnel.release().connection;
}

// RFC 1928, with the names and passwords of RFC 1929.
class SocksHandshake {
 public:
  SocksHandshake(Connection& connection, const Url& proxy, Duration patience)
      : connection_(connection), proxy_(proxy), patience_(patience) {}

  void sign_in() {
    const std::string methods =
        proxy_.user.empty() ? std::string{kOpen} : std::string{kOpen, kByPassword};
    connection_.write(kVersion + with_size(methods), patience_);
    const std::string choice = take(2);
    if (choice[0] != kVersion) throw ConnectionError("it does not speak SOCKS5");
    if (choice[1] == kOpen) return;
    if (choice[1] != kByPassword || proxy_.user.empty()) refuse_credentials(proxy_);
    const size_t colon = proxy_.user.find(':');
    connection_.write(
        '\1' + with_size(proxy_.user.substr(0, colon)) + with_size(proxy_.user.substr(colon + 1)),
        patience_);
    if (take(2)[1] != 0) refuse_credentials(proxy_);
  }

  void connect_to(const HostPort& address) {
    std::string request{kVersion, kConnect, 0};
    std::array<char, 16> number{};
    if (inet_pton(AF_INET, address.host.c_str(), number.data()) == 1) {
      request += kIpv4 + std::string(number.data(), 4);
    } else if (inet_pton(AF_INET6, address.host.c_str(), number.data()) == 1) {
      request += kIpv6 + std::string(number.data(), 16);
    } else {
      request += kHostName + with_size(address.host);
    }
    request += {static_cast<char>(address.port / 256), static_cast<char>(address.port % 256)};
    connection_.write(request, patience_);
    const std::string reply = take(4);
    if (reply[1] != 0) throw ConnectionError(reason_for(static_cast<unsigned char>(reply[1])));
    // The address and port of its own end follow.
    if (reply[3] == kHostName) {
      take(static_cast<unsigned char>(take(1)[0]) + size_t{2});
    } else {
      take(reply[3] == kIpv6 ? 18 : 6);
    }
  }

 private:
  static constexpr char kVersion = 5;
  static constexpr char kOpen = 0;
  static constexpr char kByPassword = 2;
  static constexpr char kConnect = 1;
  static constexpr char kIpv4 = 1;
  static constexpr char kHostName = 3;
  static constexpr char kIpv6 = 4;

  static std::string with_size(const std::string& text) {
    if (text.size() > 255) throw Error("SOCKS5 takes no name or password of more than 255 bytes");
    return static_cast<char>(text.size()) + text;
  }

  static std::string reason_for(size_t code) {
    constexpr std::array kReasons{"its rules forbid the connection", "it cannot reach the network",
                                  "it cannot reach the host", "the host refused its connection",
                                  "its connection timed out"};
    return code >= 2 && code - 2 < kReasons.size() ? kReasons.at(code - 2)
                                                   : format("it failed with code {}", code);
  }

  // The server says nothing unasked, so no byte of its own is read here.
  std::string take(size_t count) {
    while (unread_.size() < count) {
      if (!connection_.read_some(unread_, now() + patience_))
        throw ConnectionError("it closed the connection");
    }
    std::string bytes = unread_.substr(0, count);
    unread_.erase(0, count);
    return bytes;
  }

  Connection& connection_;
  const Url& proxy_;
  Duration patience_;
  std::string unread_;
};

}  // namespace

std::string proxy_from_environment(const Url& url) {
  const bool is_direct =
      url.address.is_loopback() ||
      std::ranges::any_of(split(in_either_case("NO_PROXY"), ','), [&](const std::string& pattern) {
        return is_exempt(url.address, trim(pattern));
      });
  return is_direct ? "" : in_either_case(url.uses_tls ? "HTTPS_PROXY" : "HTTP_PROXY");
}

std::unique_ptr<Connection> connect_through_proxy(const std::string& proxy, const HostPort& address,
                                                  const ProxyHandshake& start_tls,
                                                  Duration patience) {
  const auto [url, is_socks] = parse_proxy(proxy);
  try {
    auto connection = std::make_unique<Connection>(connect_tcp(url.address, patience));
    if (url.uses_tls) start_tls(*connection, url.address.host);
    if (!is_socks) return tunnel_over_http(std::move(connection), url, address, patience);
    SocksHandshake socks(*connection, url, patience);
    socks.sign_in();
    socks.connect_to(address);
    return connection;
  } catch (const ConnectionError& error) {
    throw ConnectionError(format("the proxy at {}: {}", url.address.text(), error.what()),
                          error.timed_out());
  }
}

}  // namespace covey
