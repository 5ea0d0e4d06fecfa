#include "runtime/link/tether.h"

#include "base/error.h"
#include "base/json.h"
#include "system/os/system.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHeartbeat = 10s;
constexpr size_t kConfirmedEvery = size_t{256} << 10U;

}  // namespace

Tether::Tether(EventLoop& loop, const Mailbox& mailbox, Dial dial, TetherTerms terms,
               Handlers handlers)
    : loop_(loop),
      mailbox_(mailbox),
      dial_(std::move(dial)),
      terms_(std::move(terms)),
      handlers_(std::move(handlers)),
      redial_(loop),
      heartbeat_(loop),
      last_heard_(now()),
      last_beat_(now()) {
  connect();
  heartbeat_.set(kHeartbeat, [this] { beat(); });
}

void Tether::connect() {
  channel_.reset();
  is_greeted_ = false;
  if (is_over_) return;
  mailbox_.in_background([this, dial = dial_, alive = std::weak_ptr(alive_)]() -> Callback {
    auto socket = std::make_shared<Fd>();
    std::string problem;
    try {
      *socket = dial();
    } catch (const Error& error) {
      problem = error.what();
    }
    return [this, alive, socket, problem] {
      if (alive.expired() || is_over_) return;
      if (*socket) {
        adopt(std::move(*socket));
        return;
      }
      last_problem_ = problem;
      redial_.set(std::clamp<Duration>((now() - last_heard_) / 4, 10ms, 2s), [this] { connect(); });
    };
  });
}

void Tether::adopt(Fd socket) {
  channel_ = std::make_unique<Channel>(
      loop_, std::move(socket),
      [this](const Json& header, std::string_view payload) { hear(header, payload); },
      [this] {
        channel_.reset();
        redial_.set(is_greeted_ ? 0ms : 100ms, [this] { connect(); });
      });
  channel_->send({{"type", "tether"},
                  {"name", terms_.name},
                  {"isNew", !was_ready_},
                  {"patience", terms_.patience},
                  {"awaitedHost", terms_.awaited_host}});
  channel_->send({{"link", "resume"}, {"received", received_}});
}

void Tether::send(const AgentOrder& order) {
  orders_.push_back(order);
  if (channel_ && is_greeted_) channel_->send(encode(order));
}

void Tether::release() {
  if (std::exchange(terms_.is_held, false) && is_over_ && channel_)
    channel_->send({{"link", "bye"}});
}

void Tether::hear(const Json& header, std::string_view payload) {
  if (is_over_) return;
  last_heard_ = now();
  const std::string link = header.value("link", "");
  if (link.empty()) {
    ++received_;
    unconfirmed_bytes_ += payload.size() + 256;
    if (unconfirmed_bytes_ >= kConfirmedEvery) confirm();
    if (const auto report = decode_report(header)) handlers_.on_report(*report, payload);
  } else if (link == "ready") {
    is_greeted_ = true;
    for (auto next = header.value("received", size_t{0}); next < orders_.size(); ++next)
      channel_->send(encode(orders_[next]));
    if (!std::exchange(was_ready_, true)) handlers_.on_ready();
  } else if (link == "evicted") {
    handlers_.on_evicted();
  } else if (link == "end") {
    if (!terms_.is_held) channel_->send({{"link", "bye"}});
    end({});
  } else if (link == "gone") {
    end("its agent died");
  }
}

void Tether::confirm() {
  unconfirmed_bytes_ = 0;
  channel_->send({{"link", "confirm"}, {"received", received_}});
}

void Tether::beat() {
  if (is_over_) {
    if (!terms_.is_held || !channel_) return;
    confirm();
    heartbeat_.set(kHeartbeat, [this] { beat(); });
    return;
  }
  // This process was frozen, and the other end may have been too.
  if (now() - std::exchange(last_beat_, now()) > 2 * kHeartbeat) last_heard_ = now();
  const Duration silence = now() - last_heard_;
  // Later than the far end, so that the replica is gone before another takes its place.
  if (silence > terms_.patience + kHeartbeat) {
    end("its agent cannot be reached: " + last_problem_);
    return;
  }
  if (channel_ && is_greeted_ && silence > 2.5 * kHeartbeat) connect();
  if (channel_ && is_greeted_) confirm();
  heartbeat_.set(kHeartbeat, [this] { beat(); });
}

void Tether::end(const std::string& problem) {
  is_over_ = true;
  handlers_.on_end(problem);
}

}  // namespace covey
