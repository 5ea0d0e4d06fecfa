#include "runtime/agent/uplink.h"

#include <utility>

namespace covey {
namespace {

constexpr size_t kMostUnconfirmed = size_t{2} << 20U;
// A supervisor on another machine may be lost with its disk, and its successor wants this again.
constexpr size_t kConfirmedKept = size_t{1} << 20U;
// In several waits, so that the time for which a scheduler froze the whole job counts as one.
constexpr int kWaitsInHoldTime = 10;

}  // namespace

Uplink::Uplink(Clock& clock, Terms terms, Handlers handlers)
    : terms_(terms), handlers_(std::move(handlers)), silence_(clock) {
  if (terms_.is_remote) hold_on(kWaitsInHoldTime);
}

void Uplink::accept(std::unique_ptr<WireToSupervisor> wire) {
  if (is_leaving_) return;
  WireToSupervisor* own = wires_.emplace_back(std::move(wire)).get();
  own->listen([this, own](LinkOrder& message, std::string_view) { hear(own, message); },
              [this, own] { drop(own); });
}

void Uplink::drop(const WireToSupervisor* wire) {
  if (wire == current_) current_ = nullptr;
  std::erase_if(wires_, [&](const auto& other) { return other.get() == wire; });
  if (!terms_.is_remote && wires_.empty()) hold_on(kWaitsInHoldTime);
}

void Uplink::hold_on(int waits_left) {
  silence_.set(terms_.hold_time / kWaitsInHoldTime, [this, waits_left] {
    if (!terms_.is_remote && !wires_.empty()) return;
    if (waits_left > 1) {
      hold_on(waits_left - 1);
      return;
    }
    has_given_up_ = is_running_;
    leave();
  });
}

void Uplink::stop_holding() {
  terms_.hold_time = {};
  hold_on(1);
}

void Uplink::hear(WireToSupervisor* wire, LinkOrder& message) {
  if (const auto* request = std::get_if<Resume>(&message)) {
    resume(wire, *request);
  } else if (wire != current_) {
    drop(wire);
  } else if (const auto* receipt = std::get_if<Confirm>(&message)) {
    confirm(receipt->heard);
  } else if (auto* order = std::get_if<NumberedOrder>(&message)) {
    obey(*order);
  } else {
    hold_on(kWaitsInHoldTime);
    wire->send(Pong{}, {});
  }
}

void Uplink::resume(WireToSupervisor* wire, const Resume& resume) {
  if (resume.generation < generation_) {
    drop(wire);
    return;
  }
  generation_ = resume.generation;
  // It is in the way of the next run's agent, and the supervisor is done with it.
  if (resume.attempt > attempt_ && (is_running_ || !can_stay_)) {
    leave();
    return;
  }
  const WireToSupervisor* earlier = std::exchange(current_, wire);
  if (earlier != nullptr && earlier != wire) drop(earlier);
  wire->send(Hello{attempt_, obeyed_, terms_.pid}, {});
  for (const auto* part : {&events_, &recent_}) {
    for (const Kept& kept : *part) {
      if (kept.report().number > resume.heard) wire->send(kept.message, kept.payload);
    }
  }
  confirm(resume.heard);
}

void Uplink::obey(NumberedOrder& numbered) {
  if (numbered.number <= obeyed_) return;
  obeyed_ = numbered.number;
  AgentOrder& order = numbered.order;
  if (std::holds_alternative<Release>(order)) {
    if (numbered.attempt >= attempt_) leave();
    return;
  }
  const bool is_launch = std::holds_alternative<LaunchReplica>(order);
  if (numbered.attempt == attempt_ && is_running_ && !is_launch) handlers_.on_order(order);
  const bool is_stop =
      std::holds_alternative<Terminate>(order) || std::holds_alternative<Kill>(order);
  if (numbered.attempt <= attempt_ || is_running_ || !(is_launch || is_stop)) return;
  attempt_ = numbered.attempt;
  events_.clear();

  is_running_ = true;
  if (is_launch && can_stay_) {
    handlers_.on_order(order);
  } else {
    end_run(false);
  }
}

void Uplink::send(AgentReport report, std::string_view payload) {
  if (is_leaving_) return;
  uint64_t offset = 0;
  if (const auto* output = std::get_if<Output>(&report)) {
    uint64_t& written = offsets_[{output->id.attempt, output->id.process, output->stream}];
    offset = std::exchange(written, written + payload.size());
  }
  const Kept& kept = recent_.emplace_back(
      Kept{NumberedReport{++sent_, attempt_, offset, std::move(report)}, std::string(payload)});
  recent_bytes_ += payload.size() + kReportOverhead;
  unconfirmed_bytes_ += payload.size() + kReportOverhead;
  if (current_ != nullptr) current_->send(kept.message, payload);
}

bool Uplink::is_backed_up() const { return unconfirmed_bytes_ > kMostUnconfirmed && !is_leaving_; }

void Uplink::confirm(int64_t heard) {
  const bool was_backed_up = is_backed_up();
  for (; confirmed_ < std::min(heard, sent_); ++confirmed_) {
    const Kept& kept = *(recent_.end() - (sent_ - confirmed_));
    unconfirmed_bytes_ -= kept.payload.size() + kReportOverhead;
  }
  while (recent_bytes_ > unconfirmed_bytes_ + (terms_.is_remote ? kConfirmedKept : 0)) {
    Kept& oldest = recent_.front();
    recent_bytes_ -= oldest.payload.size() + kReportOverhead;
    const NumberedReport& numbered = oldest.report();
    const bool is_event = !std::holds_alternative<Output>(numbered.report) &&
                          !std::holds_alternative<Findings>(numbered.report);
    if (is_event && numbered.attempt == attempt_) events_.push_back(std::move(oldest));
    recent_.pop_front();
  }
  if (was_backed_up && !is_backed_up()) handlers_.on_room();
}

void Uplink::end_run(bool can_stay) {
  is_running_ = false;
  can_stay_ = can_stay_ && can_stay;
  send(RunEnded{can_stay_});
  if (is_leaving_) handlers_.on_exit();
}

// A program that saves its state and exits with 0 has not succeeded, so the supervisor hears first.
void Uplink::evict() {
  can_stay_ = false;
  send(AgentEvicted{});
  if (AgentOrder order = Terminate{}; is_running_) handlers_.on_order(order);
}

// Nobody hears of the kill, which is no failure of the program's.
void Uplink::leave() {
  if (std::exchange(is_leaving_, true)) return;
  current_ = nullptr;
  if (is_running_) {
    wires_.clear();
    AgentOrder order = Kill{};
    handlers_.on_order(order);
  } else {
    handlers_.on_exit();
  }
}

}  // namespace covey
