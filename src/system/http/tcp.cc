#include "system/http/tcp.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <thread>

#include "base/format.h"
#include "base/text.h"
#include "system/http/connection.h"

namespace covey {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressList resolve_host(const HostPort& address, int flags) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int result = getaddrinfo(address.host.empty() ? nullptr : address.host.c_str(),
                                 std::to_string(address.port).c_str(), &hints, &found);
  if (result != 0) throw ConnectionError(format("{}: {}", address.host, gai_strerror(result)));
  return {found, freeaddrinfo};
}

void turn_on(const Fd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

Fd tcp_socket(const addrinfo& entry) {
  Fd fd(socket(entry.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (fd) turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
  return fd;
}

// The port is at the same place in both families of address.
in_port_t& port_in(sockaddr* address) { return reinterpret_cast<sockaddr_in*>(address)->sin_port; }

}  // namespace

std::string HostPort::text() const {
  return contains(host, ":") ? format("[{}]:{}", host, port) : format("{}:{}", host, port);
}

bool HostPort::is_loopback() const {
  in_addr number{};
  const bool is_ipv4 = inet_pton(AF_INET, host.c_str(), &number) == 1;
  return is_ipv4 ? ntohl(number.s_addr) >> 24U == 127 : host == "localhost" || host == "::1";
}

std::optional<HostPort> parse_host_port(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const int64_t port = parse_integer(text.substr(colon + 1)).value_or(-1);
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (port < 0 || port > 65535 || !only_alphanumeric_or(host, bracketed ? ":.%" : ".-_")) {
    return std::nullopt;
  }
  return HostPort{std::string(host), static_cast<int>(port)};
}

std::vector<Fd> listen_tcp(HostPort& address) {
  std::vector<Fd> listeners;
  const AddressList addresses = resolve_host(address, AI_PASSIVE);
  for (addrinfo* entry = addresses.get(); entry != nullptr; entry = entry->ai_next) {
    Fd fd = tcp_socket(*entry);
    if (!fd) continue;
    turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
    if (entry->ai_family == AF_INET6) turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY);
    port_in(entry->ai_addr) = htons(static_cast<uint16_t>(address.port));
    if (bind(fd.get(), entry->ai_addr, entry->ai_addrlen) != 0 ||
        listen(fd.get(), SOMAXCONN) != 0) {
      if (errno == EADDRNOTAVAIL || (errno == EADDRINUSE && !listeners.empty())) continue;
      break;
    }
    getsockname(fd.get(), entry->ai_addr, &entry->ai_addrlen);
    address.port = ntohs(port_in(entry->ai_addr));
    listeners.push_back(std::move(fd));
  }
  if (listeners.empty()) throw_errno("cannot listen on " + address.text());
  return listeners;
}

std::vector<Fd> listen_patiently(HostPort& address) {
  for (int tries = 1;; ++tries) {
    try {
      return listen_tcp(address);
    } catch (const Error&) {
      if (tries == 50) throw;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

Fd connect_tcp(const HostPort& address, Duration patience) {
  const AddressList addresses = resolve_host(address, 0);
  int error = 0;
  for (const addrinfo* entry = addresses.get(); entry != nullptr; entry = entry->ai_next) {
    Fd fd = tcp_socket(*entry);
    const timeval limit{std::chrono::ceil<std::chrono::seconds>(patience).count(), 0};
    setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    if (fd && connect(fd.get(), entry->ai_addr, entry->ai_addrlen) == 0) return fd;
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  if (error == ECONNREFUSED) throw ConnectionRefused(error_text(error));
  throw ConnectionError(error_text(error));
}

}  // namespace covey
