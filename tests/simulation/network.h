#pragma once

// A clock and connections for simulations.

#include <map>
#include <utility>
#include "base/json.h"
#include "runtime/protocol/frame.h"
#include "runtime/protocol/link_messages.h"
#include "support/dice.h"

namespace covey::testing {

// Adds up the real time that goes into the supervisor, apart from the world that is faked around
// it.
class Stopwatch {
 public:
  // Until its end, time counts or does not.
  class Scope {
   public:
    Scope(Stopwatch& watch, bool counts) : watch_(watch), counted_(watch.set_running(counts)) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { watch_.set_running(counted_); }

   private:
    Stopwatch& watch_;
    bool counted_;
  };

  bool is_running() const { return is_running_; }
  double seconds() const { return std::chrono::duration<double>(total_).count(); }

 private:
  bool set_running(bool runs) {
    if (runs == is_running_) return runs;
    const auto time = std::chrono::steady_clock::now().time_since_epoch();
    total_ += runs ? -time : time;
    return std::exchange(is_running_, runs);
  }

  std::chrono::nanoseconds total_{};
  bool is_running_ = false;
};

// Time passes only from one callback to the next.
class FakeClock final : public Clock {
 public:
  Instant now() const override { return now_; }
  std::unique_ptr<Timer> make_timer() override { return std::make_unique<FakeTimer>(*this); }

  void after(Duration delay, Callback callback) {
    const Stopwatch::Scope faking(stopwatch, false);
    due_.emplace(now_ + std::max(delay, Duration()), std::move(callback));
  }

  // As when a scheduler suspends all of a job: whatever falls due meanwhile comes late.
  void freeze(Duration time) { now_ += time; }

  // False if nothing is due, now or ever.
  bool step() {
    if (due_.empty()) return false;
    auto next = due_.extract(due_.begin());
    now_ = std::max(now_, next.key());
    next.mapped()();
    return true;
  }

  Stopwatch stopwatch;

 private:
  class FakeTimer final : public Timer {
   public:
    explicit FakeTimer(FakeClock& clock) : clock_(clock) {}

    void set(Duration delay, Callback callback) override {
      setting_ = std::make_shared<Callback>(std::move(callback));
      clock_.after(delay, [&watch = clock_.stopwatch, counts = clock_.stopwatch.is_running(),
                           setting = std::weak_ptr(setting_)] {
        const auto still_set = setting.lock();
        const Stopwatch::Scope owner(watch, counts && still_set);
        if (still_set) (*still_set)();
      });
    }

   private:
    FakeClock& clock_;
    std::shared_ptr<Callback> setting_;
  };

  Instant now_{std::chrono::hours(1)};
  std::multimap<Instant, Callback> due_;
};

// The way between the supervisor and one machine.
struct Route {
  Duration latency{};
  int repeats_one_in = 0;   // 0: never.
  bool is_encoded = false;  // Messages go as the real bytes, which is much slower.
  // Until then, what is sent in that direction is lost, and its connection hangs.
  Instant blocked_outward;
  Instant blocked_inward;
};

// One direction of a connection, which keeps the order of what it delivers.
template <typename Message>
struct Lane {
  std::function<void(Message&, std::string_view)> on_message;
  Callback on_closed;
  Instant last_arrival;
  bool is_open = true;
  bool hangs = false;

  void pass_on(Message message, std::string_view payload) const {
    if (is_open && on_message) on_message(message, payload);
  }

  void close() {
    if (std::exchange(is_open, false) && on_closed) std::exchange(on_closed, {})();
  }
};

template <typename Sent, typename Heard>
class FakeWire final : public Wire<Sent, Heard> {
 public:
  // Nothing is sent once `is_dead` says that the process has died.
  FakeWire(FakeClock& clock, Dice& dice, const Route& route, std::shared_ptr<Lane<Sent>> out,
           std::shared_ptr<Lane<Heard>> in, std::function<bool()> is_dead)
      : clock_(clock),
        dice_(dice),
        route_(route),
        out_(std::move(out)),
        in_(std::move(in)),
        is_dead_(std::move(is_dead)) {}
  FakeWire(const FakeWire&) = delete;
  FakeWire& operator=(const FakeWire&) = delete;

  ~FakeWire() override {
    in_->is_open = false;
    deliver([](Lane<Sent>& lane) { lane.close(); });
  }

  void listen(typename Wire<Sent, Heard>::Handler on_message, Callback on_closed) override {
    in_->on_message = std::move(on_message);
    in_->on_closed = std::move(on_closed);
  }

  void send(const Sent& message, std::string_view payload) override {
    if (is_dead_()) return;
    std::string bytes;
    if (route_.is_encoded) append_frame(bytes, encode_link(message), payload);
    const Stopwatch::Scope faking(clock_.stopwatch, false);
    const bool is_repeated = route_.repeats_one_in > 0 && dice_.one_in(route_.repeats_one_in);
    for (int copies = is_repeated ? 2 : 1; copies > 0; --copies) {
      if (route_.is_encoded) {
        deliver([bytes](Lane<Sent>& lane) {
          FrameReader().feed(bytes, [&](const Json& header, std::string_view rest) {
            lane.pass_on(decode(header), rest);
          });
        });
      } else {
        deliver([message, rest = std::string(payload)](Lane<Sent>& lane) {
          lane.pass_on(message, rest);
        });
      }
    }
  }

 private:
  static constexpr bool kIsOutward = std::is_same_v<Sent, LinkOrder>;

  static Sent decode(const Json& header) {
    if constexpr (kIsOutward) {
      return decode_link_order(header).value();
    } else {
      return decode_link_report(header).value();
    }
  }

  template <typename Arrival>
  void deliver(Arrival arrive) {
    out_->hangs =
        out_->hangs || clock_.now() < (kIsOutward ? route_.blocked_outward : route_.blocked_inward);
    if (out_->hangs) return;
    out_->last_arrival =
        std::max(out_->last_arrival, clock_.now() + route_.latency * dice_.between(1, 100) / 100);
    clock_.after(out_->last_arrival - clock_.now(),
                 [&watch = clock_.stopwatch, lane = out_, arrive = std::move(arrive)]() mutable {
                   const Stopwatch::Scope receiver(watch, !kIsOutward && lane->is_open);
                   arrive(*lane);
                 });
  }

  FakeClock& clock_;
  Dice& dice_;
  const Route& route_;
  std::shared_ptr<Lane<Sent>> out_;
  std::shared_ptr<Lane<Heard>> in_;
  std::function<bool()> is_dead_;
};

}  // namespace covey::testing
