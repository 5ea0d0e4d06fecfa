#include "runtime/link/agent_link.h"

#include <utility>
#include "base/overloaded.h"

namespace covey {
namespace {

constexpr size_t kConfirmedEvery = size_t{256} << 10U;
constexpr int kBeatsBeforeRedial = 3;

}  // namespace

AgentLink::AgentLink(Clock& clock, TargetListener& listener, AgentAddress address,
                     const AdoptReplica& start, Handlers handlers)
    : clock_(clock),
      listener_(listener),
      address_(std::move(address)),
      handlers_(std::move(handlers)),
      run_(start.run),
      may_launch_(start.may_launch),
      may_create_(start.may_create),
      redial_(clock) {
  if (address_.hold_time)
    heartbeat_.emplace(clock).set(*address_.hold_time / kBeatsInHoldTime, [this] { beat(); });
  dial();
}

void AgentLink::dial() {
  wire_.reset();
  is_greeted_ = false;
  address_.dial(may_create_, [this, alive = std::weak_ptr(alive_)](Dialled dialled) {
    if (!alive.expired() && !is_over_) take(std::move(dialled));
  });
}

void AgentLink::take(Dialled dialled) {
  if (dialled.is_absent) {
    redial_.set({}, [this] { lose(AgentEnd::kDied); });
    return;
  }
  if (!dialled.wire) {
    last_problem_ = std::move(dialled.problem);
    redial();
    return;
  }
  wire_ = std::move(dialled.wire);
  wire_->listen([this](LinkReport& message, std::string_view payload) { hear(message, payload); },
                [this] {
                  if (is_dismissed_ && is_greeted_) {
                    lose(AgentEnd::kDied);
                  } else {
                    redial();
                  }
                });
  wire_->send(Resume{listener_.generation(), run_.attempt, heard_}, {});
  if (dialled.is_new) send_orders(0);
}

void AgentLink::redial() {
  wire_.reset();
  if (std::exchange(is_greeted_, false)) redial_pause_.reset();
  redial_.set(redial_pause_.next(), [this] { dial(); });
}

void AgentLink::send_orders(int64_t obeyed) {
  if (!last_number_) {
    last_number_ = obeyed;
    for (LinkOrder& order : orders_) std::get<NumberedOrder>(order).number = ++*last_number_;
  }
  if (std::exchange(may_create_, false)) listener_.on_agent_found(run_);
  is_greeted_ = true;
  for (const LinkOrder& order : orders_) {
    if (std::get<NumberedOrder>(order).number > obeyed) wire_->send(order, {});
  }
}

void AgentLink::reuse(const ReplicaRun& run) {
  run_ = run;
  may_launch_ = true;
  is_killed_ = has_ended_ = false;
  orders_.clear();
  listener_.on_agent_found(run_);
}

void AgentLink::send(AgentOrder order) {
  if (is_over_ || (!may_launch_ && std::holds_alternative<LaunchReplica>(order))) return;
  is_killed_ = is_killed_ || std::holds_alternative<Kill>(order);
  orders_.emplace_back(
      NumberedOrder{last_number_ ? ++*last_number_ : 0, run_.attempt, std::move(order)});
  if (is_greeted_) wire_->send(orders_.back(), {});
}

void AgentLink::release() {
  if (!std::exchange(is_dismissed_, true)) send(Release{});
}

void AgentLink::hear(LinkReport& message, std::string_view payload) {
  silent_beats_ = 0;
  if (!std::holds_alternative<NumberedReport>(message)) unanswered_beats_ = 0;
  if (auto* report = std::get_if<NumberedReport>(&message)) hear_report(*report, payload);
  if (const auto* hello = std::get_if<Hello>(&message)) greet(*hello);
  if (std::holds_alternative<NoAgent>(message)) lose(AgentEnd::kDied);
}

void AgentLink::greet(const Hello& hello) {
  // A connection that was late may have started another agent in place of one that had died.
  if (pid_ != 0 && pid_ != hello.pid) {
    // After a release it may be the next run's agent, which has to stay.
    if (!is_dismissed_) wire_->send(NumberedOrder{hello.obeyed + 1, run_.attempt, Release{}}, {});
    lose(AgentEnd::kDied);
    return;
  }
  const bool is_first = std::exchange(pid_, hello.pid) == 0;
  if (!is_greeted_) send_orders(hello.obeyed);
  if (heartbeat_) ping();
  if (!is_first) return;
  if (hello.attempt > run_.attempt) {
    lose(AgentEnd::kDied);
  } else if (hello.attempt < run_.attempt && !may_launch_) {
    send(Kill{});
  } else if (handlers_.on_ready) {
    handlers_.on_ready(hello.attempt == run_.attempt);
  }
}

void AgentLink::hear_report(NumberedReport& numbered, std::string_view payload) {
  if (numbered.number <= heard_) return;
  heard_ = numbered.number;
  const ReplicaRun run{run_.role, run_.index, numbered.attempt};
  // A launch can be large, and the agent has evidently had it.
  if (run == run_ && !orders_.empty()) {
    auto* launch = std::get_if<LaunchReplica>(&std::get<NumberedOrder>(orders_.front()).order);
    if (launch != nullptr) orders_.erase(orders_.begin());
  }
  std::visit(
      Overloaded{
          [&](ProcessesStarted& started) {
            listener_.on_event(
                ReplicaStarted{run, std::move(started.host), std::move(started.pids)});
          },
          [&](const Output& output) { listener_.on_output_at(output, numbered.offset, payload); },
          [&](const ProcessesSucceeded&) { listener_.on_event(ReplicaSucceeded{run}); },
          [&](ProcessFailed& failed) {
            listener_.on_event(ReplicaFailed{run, std::move(failed.failure)});
          },
          [&](const ProcessesObserved& seen) { listener_.on_event(seen.in(run)); },
          [&](const Findings& findings) { listener_.on_findings(findings); },
          [&](const AgentEvicted&) {
            can_stay_ = false;
            if (handlers_.on_evicted) handlers_.on_evicted();
          },
          [&](const RunEnded& ended) {
            if (run != run_ || std::exchange(has_ended_, true)) return;
            can_stay_ = ended.can_stay;
            handlers_.on_end(can_stay_ ? AgentEnd::kIdle : AgentEnd::kFinished);
          }},
      numbered.report);
  unconfirmed_bytes_ += payload.size() + kReportOverhead;
  if (unconfirmed_bytes_ < kConfirmedEvery || !wire_) return;
  unconfirmed_bytes_ = 0;
  wire_->send(Confirm{heard_}, {});
}

void AgentLink::ping() { wire_->send(Ping{}, {}); }

// Beats rather than a clock, since a scheduler that froze this process froze the agent too.
void AgentLink::beat() {
  if (is_over_) return;
  heartbeat_->set(*address_.hold_time / kBeatsInHoldTime, [this] { beat(); });
  // Only an agent that is heard is pinged, so that it never holds on for longer than it is awaited.
  if (++silent_beats_ == 1 && is_greeted_) ping();
  // Reports may still arrive on a connection that no longer carries pings.
  if (++unanswered_beats_ % kBeatsBeforeRedial == 0 && wire_) redial();
  if (silent_beats_ >= kBeatsUntilLost) lose(AgentEnd::kSilent);
}

void AgentLink::lose(AgentEnd end) {
  if (std::exchange(is_over_, true)) return;
  wire_.reset();
  is_greeted_ = false;
  if (std::exchange(has_ended_, true)) {
    if (handlers_.on_gone) handlers_.on_gone();
    return;
  }
  const bool is_silent = end == AgentEnd::kSilent;
  // One that never answered this supervisor may just have finished, as the journal then shows.
  if (!is_dismissed_ && (is_silent || (last_number_ && !is_killed_))) {
    // It is dated back, since its peers may have failed of it before it was noticed.
    const Duration age = is_silent ? address_.hold_time.value() : std::chrono::seconds(1);
    const std::string why = last_problem_.empty() ? "it is silent" : last_problem_;
    listener_.on_event(ReplicaFailed{
        run_,
        {.cause = Cause::kNodeLost,
         .who = {run_.attempt, address_.role, run_.index},
         .host = address_.host,
         .at = clock_.now() - age,
         .detail = is_silent ? "its agent cannot be reached: " + why : "its agent died"}});
  }
  handlers_.on_end(end);
}

}  // namespace covey
