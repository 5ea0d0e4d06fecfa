// What a Lifecycle makes of a job that has been without its supervisor, or never had one.

#include <utility>
#include "base/format.h"
#include "core/lifecycle/lifecycle.h"

namespace covey {
namespace {

// A supervisor that keeps dying this soon after its start has a fault of its own.
constexpr Duration kHealthySupervision = std::chrono::seconds(10);
constexpr int kMostQuickTakeovers = 30;
// Those that follow only try to kill the job.
constexpr int kLastTakeovers = 5;

}  // namespace

std::vector<ReplicaRun> Lifecycle::live_runs() const {
  std::vector<ReplicaRun> runs;
  for (size_t role = 0; role < state_.roles.size(); ++role) {
    for (int index = 0; const ReplicaState& replica : state_.roles[role].replicas) {
      if (is_live(replica.stage)) runs.push_back({role, index, replica.attempt});
      ++index;
    }
  }
  return runs;
}

std::vector<Effect> Lifecycle::adoption() const {
  OpenAttempt opening{
      .attempt = state_.gang_attempt, .shunned = shunned_hosts(), .is_adopted = true};
  if (charter_.elastic) {
    opening.size = charter_.roles.at(charter_.elastic->role).replicas;
    opening.wanted = wanted_size(*charter_.elastic, state_);
  }
  std::vector<Effect> effects{std::move(opening)};
  for (const ReplicaRun& run : live_runs()) {
    const ReplicaState& replica = state_.roles[run.role].replicas[static_cast<size_t>(run.index)];
    const bool may_launch = replica.stage == Stage::kStarting && replica.outcome == Outcome::kOpen;
    effects.emplace_back(AdoptReplica{run, may_launch, may_launch && !replica.has_agent,
                                      replica.outcome != Outcome::kOpen,
                                      replica.started.has_value()});
    if (replica.is_killed) {
      effects.emplace_back(KillReplica{run});
    } else if (replica.stage == Stage::kStopping) {
      effects.emplace_back(StopReplica{run});
    }
  }
  return effects;
}

void Lifecycle::handle(const AgentFound& event) {
  if (ReplicaState* replica = find(event.run)) replica->has_agent = true;
}

void Lifecycle::handle(const SupervisorLost& /*event*/) {
  handle(GangEnded{Phase::kFailed, Cause::kUnknown,
                   "its supervisor was killed, or the machine stopped"});
}

void Lifecycle::handle(const SupervisorReplaced& /*event*/) {
  const bool is_quick = now_ < state_.last_takeover.value_or(Instant()) + kHealthySupervision;
  ++state_.takeovers;
  state_.quick_takeovers = is_quick ? state_.quick_takeovers + 1 : 0;
  state_.last_takeover = now_;
  if (state_.quick_takeovers < kMostQuickTakeovers) return;
  if (!state_.verdict)
    state_.verdict = {Phase::kFailed, Cause::kUnknown,
                      format("its supervisor died {} times in a row", kMostQuickTakeovers)};
  stop_all(Duration::zero());
  if (state_.quick_takeovers >= kMostQuickTakeovers + kLastTakeovers) handle(SupervisorLost{});
}

void Lifecycle::handle(const GangEnded& event) {
  if (!state_.verdict) {
    if (event.failure) state_.failures.push_back(*event.failure);
    state_.verdict = {event.phase, event.cause, event.reason, event.failure.has_value()};
  }
  stop_all(Duration::zero());
  effects_.clear();
  for (const ReplicaRun& run : live_runs())
    update(run, [](ReplicaState& replica) { replica.stage = Stage::kEnded; });
}

void Lifecycle::handle(const GangLost& event) {
  const std::vector<ReplicaRun> runs = live_runs();
  if (!event.loss.empty() && !runs.empty() && !state_.pause && !state_.verdict) {
    const ReplicaRun& run = runs.front();
    const ProcessId who{run.attempt, charter_.roles[run.role].name, run.index};
    handle(ReplicaFailed{
        run, {.cause = Cause::kNodeLost, .who = who, .at = now_, .detail = event.loss}});
  }
  handle(event.pause);
  stop_all(Duration::zero());
  for (const ReplicaRun& run : runs) handle(ReplicaEnded{run});
  effects_.clear();
}

void Lifecycle::handle(const WindUpFailed& event) { state_.troubles.push_back(event); }

void Lifecycle::add_troubles_to_verdict() {
  if (!state_.verdict) return;
  Verdict& verdict = *state_.verdict;
  for (const WindUpFailed& trouble : std::exchange(state_.troubles, {})) {
    if (trouble.spoils && verdict.phase == Phase::kSucceeded) {
      verdict = {Phase::kFailed, Cause::kUnknown, "its processes succeeded, but " + trouble.problem,
                 false, verdict.stopping};
    } else {
      verdict.reason += (verdict.reason.empty() ? "" : "; ") + trouble.problem;
    }
    if (is_final(state_.phase)) state_.phase = verdict.phase;
  }
}

void Lifecycle::handle(const StatusMirrored& event) {
  if (event.restarts_clock) state_.started = now_;
  state_.phase = event.phase;
  state_.delay = event.delay;
  state_.timers.clear();
  for (size_t role = 0; role < event.roles.size(); ++role) {
    for (int index = 0; const MirroredReplica& seen : event.roles[role]) {
      update({role, index++}, [&](ReplicaState& replica) {
        replica = {.stage = seen.stage,
                   .outcome = seen.outcome,
                   .attempt = state_.attempt,
                   .host = seen.host};
      });
    }
  }
}

}  // namespace covey
