#include "targets/nodes/keeper_link.h"

#include <poll.h>

#include "base/json.h"
#include "runtime/protocol/frame.h"
#include "system/http/connection.h"
#include "system/os/system.h"

namespace covey {

struct KeeperLink::Visit {
  Fd socket;
  bool is_refused = false;
};

KeeperLink::KeeperLink(EventLoop& loop, const Mailbox& mailbox, KeeperReport report,
                       std::string key, Callback on_change)
    : loop_(loop),
      mailbox_(mailbox),
      report_(std::move(report)),
      key_(std::move(key)),
      on_change_(std::move(on_change)) {}

Dial KeeperLink::dial() const {
  return [address = report_.gate(), key = key_] { return dial_gate(address, key); };
}

KeeperLink::Visit KeeperLink::visit(const Dial& dial) {
  try {
    Fd socket = dial();
    send_frame(socket.get(), {{"type", "claims"}});
    return {std::move(socket)};
  } catch (const ConnectionRefused&) {
    return {.is_refused = true};
  } catch (const Error&) {
    return {};
  }
}

void KeeperLink::connect() { take(visit(dial())); }

void KeeperLink::connect_in_background() {
  mailbox_.in_background([this, dial = dial(), life = std::weak_ptr(life_)]() -> Callback {
    return [this, life, result = std::make_shared<Visit>(visit(dial))] {
      if (!life.expired()) take(std::move(*result));
    };
  });
}

// Only a refusal proves it gone. Where its node is silent, the agents' links wait that out.
void KeeperLink::take(Visit visit) {
  if (connection_ || has_ended_) return;
  has_ended_ = visit.is_refused;
  was_ready_ = was_ready_ || !has_ended_;
  if (visit.socket) {
    pause_.reset();
    connection_.emplace(loop_, std::move(visit.socket));
    watch();
  } else if (!has_ended_) {
    reconnect(pause_.next());
  }
  on_change_();
}

// A keeper says nothing unasked, so anything that ask() has not read is the connection's end.
void KeeperLink::watch() {
  connection_->when_readable([this] {
    pollfd unread{connection_->fd(), POLLIN, 0};
    if (poll(&unread, 1, 0) > 0) {
      reconnect({});
    } else {
      watch();
    }
  });
}

void KeeperLink::reconnect(Duration pause) {
  connection_.reset();
  next_try_.set(pause, [this] { connect_in_background(); });
}

Json KeeperLink::ask(const Json& wish) {
  constexpr int kAnswerMs = 10'000;
  if (is_mute_ || has_ended_) return {};
  if (!connection_) connect();
  if (connection_) {
    try {
      send_frame(connection_->fd(), wish);
      pollfd answer{connection_->fd(), POLLIN, 0};
      if (poll(&answer, 1, kAnswerMs) > 0) return read_frame(connection_->fd());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the same as no answer.
    }
    reconnect({});
  }
  is_mute_ = true;
  return {};
}

bool KeeperLink::claim_port(int port) {
  const Json answer = ask({{"port", port}});
  return answer.is_null() || answer.value("free", false);
}

std::optional<Strings> KeeperLink::claim_gpus(int count, const Strings& only) {
  const Json answer = ask({{"gpus", count}, {"only", only}});
  return answer.is_null() ? std::nullopt : std::optional(answer.value("gpus", Strings()));
}

void KeeperLink::release_ports() {
  is_mute_ = false;
  try {
    if (connection_) send_frame(connection_->fd(), Json::object());
  } catch (const Error&) {
    reconnect({});
  }
}

void KeeperLink::dismiss() {
  if (!connection_) return;
  std::string quit;
  append_frame(quit, {{"quit", true}});
  write_all(connection_->fd(), quit);
}

void KeeperLink::await_end(Instant give_up) {
  if (!connection_) return;
  for (pollfd end{connection_->fd(), POLLIN, 0}; now() < give_up;) {
    if (poll(&end, 1, 100) > 0) return;
  }
}

}  // namespace covey
