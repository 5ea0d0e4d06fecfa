#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "system/os/fd.h"

namespace covey {

struct HostPort {
  std::string host;  // Empty: every address of this machine.
  int port = 0;

  std::string text() const;
  bool is_loopback() const;
};

// `host:port`, `[::1]:port` or `:port`.
std::optional<HostPort> parse_host_port(std::string_view text);

// One socket for each address of the host. Port 0 is replaced by the one chosen. Throws Error.
std::vector<Fd> listen_tcp(HostPort& address);

// The port of a server that was just killed can be in use for a moment longer.
std::vector<Fd> listen_patiently(HostPort& address);

// Throws ConnectionError.
Fd connect_tcp(const HostPort& address, Duration patience);

}  // namespace covey
