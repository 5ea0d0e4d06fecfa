#include "pool/transport/dial.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "system/http/tcp.h"

namespace covey::pool {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  // The port is at the same place in both families of address.
  in_port_t& port() { return reinterpret_cast<sockaddr_in*>(&storage)->sin_port; }

  std::string host() {
    std::array<char, NI_MAXHOST> text{};
    getnameinfo(get(), size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    return text.data();
  }
};

SocketAddress abstract_address(const std::string& name) {
  SocketAddress address;
  auto& local = reinterpret_cast<sockaddr_un&>(address.storage);
  local.sun_family = AF_UNIX;
  const size_t length = name.copy(&local.sun_path[1], sizeof local.sun_path - 1);
  address.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  return address;
}

SocketAddress own_address_of(int socket) {
  SocketAddress address;
  getsockname(socket, address.get(), &address.size);
  return address;
}

std::string name_of_head_at(const std::string& host, int port) {
  return format("covey-pool/{}/{}", host, port);
}

Fd socket_for(const SocketAddress& address) {
  return Fd(socket(address.storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
}

// IPv4 first, which is where a head listens unless it is told otherwise.
std::vector<SocketAddress> addresses_of(const std::string& host, int port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int result = getaddrinfo(host.empty() ? nullptr : host.c_str(),
                                 std::to_string(port).c_str(), &hints, &found);
  if (result != 0) throw Broken{gai_strerror(result)};
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    SocketAddress address{.size = entry->ai_addrlen};
    std::memcpy(&address.storage, entry->ai_addr, address.size);
    addresses.insert(entry->ai_family == AF_INET ? addresses.begin() : addresses.end(), address);
  }
  freeaddrinfo(found);
  return addresses;
}

bool is_of_this_machine(SocketAddress address) {
  address.port() = 0;
  return bind(socket_for(address).get(), address.get(), address.size) == 0;
}

void set_option(int socket, int level, int option, int64_t value) {
  const auto number = static_cast<int>(value);
  setsockopt(socket, level, option, &number, sizeof number);
}

std::unique_ptr<Stream> dial_locally(const Credentials& credentials) {
  SocketAddress address = abstract_address(credentials.name);
  Fd fd = socket_for(address);
  if (!fd) throw Broken{error_text(errno)};
  if (connect(fd.get(), address.get(), address.size) != 0) return nullptr;
  return local_stream(std::move(fd), credentials, Side::kDialling);
}

std::unique_ptr<Stream> dial_over_tcp(SocketAddress address, const Credentials& credentials,
                                      Duration silence) {
  Fd fd = socket_for(address);
  if (!fd) throw Broken{error_text(errno)};
  break_after(fd.get(), silence);
  if (connect(fd.get(), address.get(), address.size) != 0 && errno != EINPROGRESS) {
    throw Broken{error_text(errno)};
  }
  return tls_stream(std::move(fd), credentials, Side::kDialling);
}

}  // namespace

std::string local_name_of(const Fd& listener) {
  SocketAddress address = own_address_of(listener.get());
  return name_of_head_at(address.host(), ntohs(address.port()));
}

std::string own_host_of(int socket) { return own_address_of(socket).host(); }

Fd listen_locally(const std::string& name) {
  SocketAddress address = abstract_address(name);
  Fd fd = socket_for(address);
  if (!fd || bind(fd.get(), address.get(), address.size) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    throw_errno("cannot listen on @" + name);
  }
  return fd;
}

void break_after(int socket, Duration silence) {
  using std::chrono::milliseconds;
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE,
             std::clamp<int64_t>(silence / milliseconds(3000), 1, 3600));
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, silence / milliseconds(1));
}

std::unique_ptr<Stream> accept_stream(int listener, const Credentials& credentials,
                                      Duration silence) {
  SocketAddress peer;
  Fd fd(accept4(listener, peer.get(), &peer.size, kSocketFlags));
  if (!fd) return nullptr;
  if (peer.storage.ss_family == AF_UNIX) {
    return local_stream(std::move(fd), credentials, Side::kListening);
  }
  break_after(fd.get(), silence);
  return tls_stream(std::move(fd), credentials, Side::kListening);
}

std::unique_ptr<Stream> dial_head(const std::string& address, const std::string& key,
                                  Duration silence, int attempt) {
  if (address.starts_with('@')) {
    if (auto stream = dial_locally({key, address.substr(1)})) return stream;
    throw Broken{error_text(ECONNREFUSED)};
  }
  const std::optional<HostPort> parsed = parse_host_port(address);
  if (!parsed) throw Broken{"that is no address; expected HOST:PORT", true};
  std::vector<SocketAddress> candidates = addresses_of(parsed->host, parsed->port);
  for (SocketAddress& candidate : candidates) {
    if (!is_of_this_machine(candidate)) continue;
    const char* everywhere = candidate.storage.ss_family == AF_INET ? "0.0.0.0" : "::";
    for (const std::string& host : {candidate.host(), std::string(everywhere)}) {
      if (auto stream = dial_locally({key, name_of_head_at(host, parsed->port)})) return stream;
    }
  }
  const size_t chosen = static_cast<size_t>(attempt) % candidates.size();
  return dial_over_tcp(candidates[chosen], {key, kHeadName}, silence);
}

std::unique_ptr<Stream> dial_actor(const Credentials& credentials, const std::string& host,
                                   int port, Duration silence) {
  if (auto stream = dial_locally(credentials)) return stream;
  if (port == 0) throw Broken{error_text(ECONNREFUSED)};
  return dial_over_tcp(addresses_of(host, port).front(), credentials, silence);
}

}  // namespace covey::pool
