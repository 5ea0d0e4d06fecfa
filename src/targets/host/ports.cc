#include "targets/host/ports.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/error.h"
#include "base/format.h"
#include "system/os/file.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Above Ray's worker ports, and below torchrun's defaults and Kubernetes' node ports.
constexpr int kFirstPort = 20'000;
constexpr int kPortCount = 9'400;

bool can_bind(int port, bool tolerate_time_wait) {
  const Fd probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int reuse = tolerate_time_wait ? 1 : 0;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  const sockaddr_in any{.sin_family = AF_INET, .sin_port = htons(static_cast<uint16_t>(port))};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) == 0;
}

}  // namespace

int random_port() { return kFirstPort + static_cast<int>(random_number() % kPortCount); }

bool PortReservations::try_reserve(int port, bool tolerate_time_wait) {
  Fd claim = try_listen(format("@covey/port/{}", port));
  if (!claim && errno != EADDRINUSE) throw_errno("cannot reserve a port");
  if (!claim || !can_bind(port, tolerate_time_wait)) return false;
  claims_.push_back(std::move(claim));
  return true;
}

int PortReservations::reserve_any() {
  if (claims_.empty()) {
    const Strings range =
        split(trim(try_read_file("/proc/sys/net/ipv4/ip_local_port_range").value_or("")), '\t');
    if (range.size() == 2) {
      first_ephemeral_ = static_cast<int>(parse_integer(range[0]).value_or(0));
      last_ephemeral_ = static_cast<int>(parse_integer(range[1]).value_or(0));
    }
  }
  const int start = random_port() - kFirstPort;
  for (const bool allow_ephemeral : {false, true}) {
    for (int step = 0; step < kPortCount; ++step) {
      const int port = kFirstPort + (start + step) % kPortCount;
      const bool ephemeral = port >= first_ephemeral_ && port <= last_ephemeral_;
      if (ephemeral == allow_ephemeral && try_reserve(port, false)) return port;
    }
  }
  throw Error(format("no port is free from {} to {}", kFirstPort, kFirstPort + kPortCount - 1));
}

void PortReservations::reserve(int port) {
  if (!reserve_if_free(port)) {
    throw Error(format("port {} is not free; without `port`, Covey picks one that is", port));
  }
}

}  // namespace covey
