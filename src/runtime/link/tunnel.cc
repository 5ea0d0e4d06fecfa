#include "runtime/link/tunnel.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "system/os/mailbox.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr std::string_view kTunnelProtocol = "covey-gate/1";
constexpr Duration kHandshakePatience = std::chrono::seconds(20);
// For a peer that takes nothing more of what a closed socket has left behind.
constexpr Duration kLingering = std::chrono::minutes(1);
constexpr int kLingeringStepMs = 10;

// Carries bytes both ways between a TLS session and a plain socket.
class TunnelRelay {
 public:
  TunnelRelay(Fd connection, PskSession::Side side, const std::string& key)
      : connection_(std::move(connection)), tls_(connection_.get(), side, {kTunnelProtocol, key}) {}

  void shake_hands() {
    const Instant give_up = now() + kHandshakePatience;
    for (auto state = tls_.shake_hands(); state != PskSession::Handshake::kDone;
         state = tls_.shake_hands()) {
      if (now() > give_up) throw ConnectionError("it took too long", true);
      const bool needs_room = state == PskSession::Handshake::kAwaitsRoom;
      pollfd wanted{connection_.get(), needs_room ? short{POLLOUT} : short{POLLIN}, 0};
      poll(&wanted, 1, 1000);
    }
  }

  void run(Fd plain) {
    plain_ = std::move(plain);
    while (!is_finished()) {
      const bool has_sent = out_.is_open && carry_out();
      const bool has_received = in_.is_open && carry_in();
      if (has_sent && give_up_) give_up_ = now() + kLingering;
      if (!has_sent && !has_received) await();
    }
    plain_.reset();
    connection_.reset();
  }

 private:
  struct Direction {
    std::array<char, size_t{64} << 10U> block;
    std::string_view pending;  // Of the block.
    bool has_source_ended = false;
    bool is_open = true;
  };

  // These two return false when they have to wait.
  bool carry_out() {
    if (out_.pending.empty() && !out_.has_source_ended) {
      const ssize_t count = recv(plain_.get(), out_.block.data(), out_.block.size(), MSG_DONTWAIT);
      if (count < 0 && errno == EAGAIN) return false;
      out_.has_source_ended = count <= 0;
      if (count > 0) out_.pending = {out_.block.data(), static_cast<size_t>(count)};
    }
    try {
      if (out_.has_source_ended) {
        out_.is_open = !tls_.end_output();
        return !out_.is_open;
      }
      const size_t before = out_.pending.size();
      for (size_t count = 1; count > 0 && !out_.pending.empty(); out_.pending.remove_prefix(count))
        count = tls_.write(out_.pending);
      return out_.pending.size() < before;
    } catch (const PskError&) {
      // What the peer sent before it went is still to be read.
      stop_sending();
      return true;
    }
  }

  bool carry_in() {
    if (in_.pending.empty() && !in_.has_source_ended) decrypt_block();
    if (in_.pending.empty()) {
      if (!in_.has_source_ended) return false;
      in_.is_open = false;
      shutdown(plain_.get(), SHUT_WR);
      return true;
    }
    const ssize_t count =
        send(plain_.get(), in_.pending.data(), in_.pending.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return false;
    if (count < 0) start_lingering();
    in_.pending.remove_prefix(count < 0 ? in_.pending.size() : static_cast<size_t>(count));
    return true;
  }

  void decrypt_block() {
    size_t size = 0;
    try {
      while (size < in_.block.size()) {
        const std::optional<size_t> count = tls_.read(std::span(in_.block).subspan(size));
        in_.has_source_ended = !count;
        if (count.value_or(0) == 0) break;
        size += *count;
      }
    } catch (const PskError&) {
      in_.has_source_ended = true;
      stop_sending();
      connection_.reset();
    }
    in_.pending = {in_.block.data(), size};
  }

  void stop_sending() {
    out_.is_open = false;
    shutdown(plain_.get(), SHUT_RD);
  }

  // The plain socket's user has closed it.
  void start_lingering() {
    if (!give_up_) give_up_ = now() + kLingering;
  }

  bool is_finished() const {
    if (!out_.is_open && !in_.is_open) return true;
    if (!give_up_) return false;
    if (now() > *give_up_) return true;
    // Bytes that arrive at a closed TCP socket reset it, which drops all that it has yet to send.
    int unsent = 0;
    return !out_.is_open && (ioctl(connection_.get(), SIOCOUTQ, &unsent) != 0 || unsent == 0);
  }

  void await() {
    const auto events = [](bool reads, bool writes) {
      return static_cast<short>((reads ? POLLIN : 0) | (writes ? POLLOUT : 0));
    };
    const bool has_output = !out_.pending.empty() || out_.has_source_ended;
    const bool has_input = !in_.pending.empty();
    const short far = events(in_.is_open && !has_input, out_.is_open && has_output);
    const short near = events(out_.is_open && !has_output, has_input);
    // A socket that has hung up is always ready.
    std::array<pollfd, 2> wanted{
        {{far != 0 ? connection_.get() : -1, far, 0}, {give_up_ ? -1 : plain_.get(), near, 0}}};
    poll(wanted.data(), wanted.size(), give_up_ ? kLingeringStepMs : -1);
    if ((wanted[1].revents & POLLHUP) != 0) start_lingering();
  }

  Fd connection_;
  PskSession tls_;
  Fd plain_;
  Direction out_;
  Direction in_;
  std::optional<Instant> give_up_;
};

}  // namespace

Tunnel open_tunnel(Fd connection, PskSession::Side side, const std::string& key) {
  auto relay = std::make_shared<TunnelRelay>(std::move(connection), side, key);
  relay->shake_hands();
  auto [ours, theirs] = make_socket_pair();
  const auto closed = std::make_shared<std::promise<void>>();
  Tunnel tunnel{std::move(theirs), closed->get_future()};
  try {
    start_thread([relay, closed, plain = std::make_shared<Fd>(std::move(ours))] {
      relay->run(std::move(*plain));
      closed->set_value();
    });
  } catch (const std::system_error& error) {
    throw ConnectionError(std::string("cannot start a thread: ") + error.what());
  }
  return tunnel;
}

Tunnel tunnel_to_gate(const HostPort& address, const std::string& key) {
  return open_tunnel(connect_tcp(address, std::chrono::seconds(5)), PskSession::Side::kDialling,
                     key);
}

}  // namespace covey
