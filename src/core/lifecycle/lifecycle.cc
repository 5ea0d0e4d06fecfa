#include "core/lifecycle/lifecycle.h"

#include <algorithm>
#include <functional>
#include <utility>

#include <array>
#include "base/format.h"

namespace covey {
namespace {

constexpr size_t kFailuresKept = 50;
constexpr size_t kStacksKept = 4;

State initial_state(const Charter& charter) {
  State state{.rule_uses = std::vector<int>(charter.rules.size())};
  for (const RoleCharter& role : charter.roles) {
    state.roles.push_back(
        {.replicas = std::vector<ReplicaState>(static_cast<size_t>(role.replicas)),
         .rule_uses = std::vector<int>(role.rules.size())});
  }
  return state;
}

// How many of its replicas a role that depends on it waits for.
int needed_of(const RoleCharter& role) {
  return std::min(std::max(role.min_succeeded, 1), role.replicas);
}

}  // namespace

Lifecycle::Lifecycle(Charter charter)
    : charter_(std::move(charter)),
      state_(initial_state(charter_)),
      tallies_(state_.roles.size()) {}

Lifecycle::Lifecycle(Charter charter, State state)
    : charter_(std::move(charter)), state_(std::move(state)), tallies_(state_.roles.size()) {
  if (charter_.elastic && !state_.roles.empty()) {
    take_size(static_cast<int>(state_.roles.at(charter_.elastic->role).replicas.size()));
  }
  for (size_t role = 0; role < state_.roles.size(); ++role) {
    for (const ReplicaState& replica : state_.roles[role].replicas) count(role, replica, +1);
  }
}

std::vector<Effect> Lifecycle::apply(const Event& event, Instant now) {
  if (is_final(state_.phase) && !std::holds_alternative<WindUpFailed>(event)) return {};
  now_ = now;
  std::visit([this](const auto& specific) { handle(specific); }, event);
  add_troubles_to_verdict();
  // Nobody would carry out the effects of these.
  const bool only_records = std::holds_alternative<StatusMirrored>(event) ||
                            std::holds_alternative<AgentFound>(event) ||
                            (std::holds_alternative<SupervisorReplaced>(event) && !state_.verdict);
  if (!is_final(state_.phase) && !only_records) advance();
  return std::exchange(effects_, {});
}

std::optional<Instant> Lifecycle::deadline() const {
  return state_.timers.empty() ? std::nullopt : std::optional(state_.timers.front().due);
}

void Lifecycle::handle(const Admitted& event) {
  if (!is_parked(state_.phase)) return;
  if (event.room) state_.room = event.room;
  if (event.restarts_clock) {
    state_.started = state_.parked_at = std::nullopt;
    state_.time_parked = {};
  }
  if (!state_.started) state_.started = now_;
  state_.pause.reset();
  state_.delay.clear();
  end_queueing();
  open_attempt();
}

void Lifecycle::end_queueing() {
  state_.time_parked += now_ - state_.parked_at.value_or(now_);
  state_.parked_at.reset();
  if (charter_.timeout)
    set_timer({now_ + *charter_.timeout - running_time(state_, now_), Alarm::kTimeout});
}

void Lifecycle::handle(const Delayed& event) {
  if (!event.reason.empty() && event.reason != state_.delay) announce(event.reason);
  state_.delay = event.reason;
  if (is_parked(state_.phase) || event.is_queued == state_.parked_at.has_value()) return;
  if (event.is_queued) {
    state_.parked_at = now_;
  } else {
    end_queueing();
  }
}

void Lifecycle::handle(const ReplicaStarted& event) {
  const ReplicaState* current = find(event.run);
  if (current == nullptr || current->started) return;
  if (state_.parked_at) end_queueing();
  update(event.run, [&](ReplicaState& replica) {
    if (replica.stage == Stage::kStarting) replica.stage = Stage::kRunning;
    replica.started = now_;
    replica.host = event.host;
    replica.pids = event.pids;
  });
}

void Lifecycle::handle(const ReplicaSucceeded& event) {
  const ReplicaState* current = find(event.run);
  if (current == nullptr || current->outcome != Outcome::kOpen) return;
  update(event.run, [](ReplicaState& replica) { replica.outcome = Outcome::kSucceeded; });
  if (state_.verdict) return;
  respond({Trigger::kSucceeded, event.run, name_of_replica(event.run) + " succeeded"});
  const RoleCharter& role = charter_.roles[event.run.role];
  if (!state_.verdict && !gang_is_stopping() &&
      tallies_[event.run.role].succeeded == role.replicas) {
    respond({Trigger::kRoleSucceeded, event.run, format("role {} succeeded", role.name)});
  }
}

void Lifecycle::handle(const ReplicaFailed& event) {
  const ReplicaState* current = find(event.run);
  if (current == nullptr) return;
  if (current->outcome == Outcome::kSucceeded && event.failure.cause == Cause::kNodeLost) return;
  if (current->stage == Stage::kStopping) {
    hear_late_failure(event.run, event.failure);
  } else if (event.failure.guilt != Guilt::kSuspect || event.failure.shell_code() != 0) {
    fail(event.run, event.failure);
  }
}

void Lifecycle::fail(const ReplicaRun& run, const Failure& failure) {
  update(run, [](ReplicaState& replica) { replica.outcome = Outcome::kFailed; });
  stop(run, charter_.grace_period);
  if (state_.verdict) {
    announce(describe(failure) + ", after the job had succeeded");
    return;
  }
  if (state_.failures.size() == kFailuresKept) state_.failures.erase(state_.failures.begin());
  state_.failures.push_back(failure);
  if (failure.guilt == Guilt::kCulprit || !may_hold_inquest()) {
    answer_failure(run, failure);
    return;
  }
  state_.inquest = true;
  stop_all(charter_.grace_period);
}

void Lifecycle::answer_failure(const ReplicaRun& run, const Failure& failure) {
  // Another attempt would form the same world, and no rule makes it the planned one.
  if (failure.cause == Cause::kWrongWorld) {
    conclude({Phase::kFailed, Cause::kUnknown, "", true});
    return;
  }
  const bool lost = failure.cause == Cause::kNodeLost;
  respond({lost ? Trigger::kLost : Trigger::kFailed, run, describe(failure), &failure});
}

void Lifecycle::handle(const ReplicaEnded& event) {
  const ReplicaState* current = find(event.run);
  if (current == nullptr) return;
  update(event.run, [](ReplicaState& replica) { replica.stage = Stage::kEnded; });
  if (current->restart_at) {
    schedule_restart(event.run, *current->restart_at);
  } else if (current->outcome == Outcome::kOpen) {
    const ProcessId who{event.run.attempt, charter_.roles[event.run.role].name, event.run.index};
    const bool was_adopted = current->started && state_.last_takeover >= current->started;
    fail(event.run, {Cause::kNodeLost, who, current->host, now_, 0, 0,
                     was_adopted ? "its agent died, or gave up waiting for a new supervisor"
                                 : "its agent died"});
  }
}

void Lifecycle::handle(const CancelRequested& event) {
  if (!state_.verdict) state_.verdict = {Phase::kCancelled, event.cause, event.reason};
  stop_all(std::min(event.grace.value_or(charter_.grace_period), charter_.grace_period));
}

void Lifecycle::handle(const SuspendRequested& event) {
  // A suspension outranks a preemption.
  if (state_.verdict || (state_.pause && !state_.pause->requeue)) return;
  const bool begins = !state_.pause && !is_parked(state_.phase);
  state_.pause = event;
  if (!begins) return;
  if (event.requeue && event.cause == Cause::kPreempted) ++state_.preemptions;
  announce(event.reason + (event.requeue ? "; stopping, to wait in the queue again" : ""));
  state_.restart_at.reset();
  stop_all(charter_.grace_period);
}

void Lifecycle::handle(const ResumeRequested& /*event*/) {
  if (state_.phase != Phase::kSuspended) return;
  state_.phase = Phase::kQueued;
  state_.pause.reset();
}

void Lifecycle::handle(const StartRefused& event) {
  conclude({Phase::kFailed, Cause::kStartFailed, event.reason});
}

void Lifecycle::handle(const Evicted& event) {
  conclude({Phase::kFailed, event.cause, event.reason});
  stop_all(charter_.grace_period);
}

void Lifecycle::handle(const StacksTaken& event) {
  if (state_.stacks.size() == kStacksKept) state_.stacks.erase(state_.stacks.begin());
  state_.stacks.push_back(event);
}

void Lifecycle::handle(const Tick& /*event*/) {
  std::vector<Timer>& timers = state_.timers;
  while (!timers.empty() && timers.front().due <= now_) {
    std::ranges::pop_heap(timers, std::greater{}, &Timer::due);
    const Timer timer = timers.back();
    timers.pop_back();
    fire(timer);
  }
}

void Lifecycle::fire(const Timer& timer) {
  switch (timer.alarm) {
    case Alarm::kKill:
      if (find(timer.run) != nullptr) stop(timer.run, Duration::zero());
      break;
    case Alarm::kRestartReplica:
      if (timer.run.attempt < state_.gang_attempt) break;  // The role may have shrunk since.
      if (const ReplicaState& replica = replica_of(timer.run);
          replica.attempt == timer.run.attempt && replica.restart_at == timer.due &&
          !is_live(replica.stage)) {
        start(timer.run.role, timer.run.index);
      }
      break;
    case Alarm::kRestartJob:
      break;  // advance() sees that the time has come.
    case Alarm::kRule:
      fire_delayed_rule(timer);
      break;
    case Alarm::kTimeout:
      if (running_time(state_, now_) < charter_.timeout) break;  // It has waited since.
      if (state_.verdict) fire({now_, Alarm::kFinish});
      conclude({Phase::kFailed, Cause::kTimeout,
                "it ran past its timeout of " +
                    format_duration(charter_.timeout.value_or(Duration::zero()))});
      break;
    case Alarm::kStart:
      if (state_.phase == Phase::kStarting && !state_.pause &&
          state_.gang_attempt == timer.run.attempt) {
        const int starting = total(&Tally::starting);
        const std::string& why = starting == 0 ? state_.awaited : state_.delay;
        conclude({Phase::kFailed, Cause::kStartFailed,
                  format("{} had not started within the startTimeout of {}{}",
                         starting == 0 ? "it" : counted(starting, "replica"),
                         format_duration(charter_.start_timeout.value_or(Duration::zero())),
                         why.empty() ? "" : ": " + why)});
      }
      break;
    case Alarm::kStillFinishing:
      if (!gang_is_stopping()) {
        announce(
            "the job has succeeded, and waits for its other roles to finish; cancelling it "
            "stops them");
      }
      break;
    case Alarm::kFinish:
      if (!gang_is_stopping()) {
        announce(charter_.success.lets_finish
                     ? "stopping the roles that did not finish within the timeout"
                     : "stopping the roles that did not finish within the grace period");
        stop_all(charter_.grace_period);
      }
      break;
  }
}

// Acts on the state as a whole. It is safe to repeat.
void Lifecycle::advance() {
  const int awaiting = total(&Tally::awaiting_peers);
  if (awaiting > 0 && awaiting == total(&Tally::live)) end_mutual_wait();
  if (state_.inquest && total(&Tally::live) == 0) close_inquest();
  if (state_.restart_at && *state_.restart_at <= now_ && total(&Tally::live) == 0) open_attempt();
  if (!is_parked(state_.phase) && !gang_is_stopping()) release_roles();
  if (!is_parked(state_.phase) && !gang_is_stopping()) judge();
  const RoleCharter* unready = unready_role();
  state_.awaited =
      unready == nullptr
          ? ""
          : format("role {} does not listen on {} yet", unready->name,
                   unready->ready_port ? format("port {}", *unready->ready_port) : "any TCP port");
  if (state_.phase == Phase::kStarting && !state_.verdict && !state_.inquest &&
      total(&Tally::starting) == 0 && unready == nullptr) {
    state_.phase = Phase::kRunning;
    state_.time_lost += now_ - std::exchange(state_.lost_since, std::nullopt).value_or(now_);
  }
  if (state_.verdict && state_.verdict->stopping && total(&Tally::live) == 0) {
    add_troubles_to_verdict();
    state_.phase = state_.verdict->phase;
    state_.ended = now_;
    state_.timers.clear();
    state_.stacks.clear();
    state_.seats.clear();
    end_record();
  }
  if (state_.pause && !state_.verdict && total(&Tally::live) == 0) park();
}

void Lifecycle::park() {
  end_record();
  state_.lost_since.reset();
  state_.resize.clear();
  state_.stacks.clear();
  if (!is_parked(state_.phase)) state_.parked_at = state_.parked_at.value_or(now_);
  state_.phase = state_.pause->requeue ? Phase::kQueued : Phase::kSuspended;
  state_.timers.clear();
}

void Lifecycle::open_attempt() {
  end_record();
  state_.resize.clear();
  state_.phase = Phase::kStarting;
  state_.gang_attempt = ++state_.attempt;
  state_.gang_started = now_;
  state_.restart_at.reset();
  state_.seats.clear();
  state_.swallowed.reset();
  OpenAttempt opening{.attempt = state_.attempt, .shunned = shunned_hosts()};
  if (charter_.elastic) {
    take_size(opening.size = due_size());
    opening.wanted = wanted_size(*charter_.elastic, state_);
  }
  begin_record();
  for (RoleState& role : state_.roles) {
    role.released = false;
    role.replicas.assign(role.replicas.size(), {});
  }
  tallies_.assign(tallies_.size(), {});
  effects_.emplace_back(std::move(opening));
  if (charter_.start_timeout) {
    set_timer({now_ + *charter_.start_timeout, Alarm::kStart, {.attempt = state_.attempt}});
  }
}

const RoleCharter* Lifecycle::unready_role() const {
  for (size_t role = 0; role < charter_.roles.size(); ++role) {
    if (state_.roles[role].released) continue;
    for (const Dependency& dependency : charter_.roles[role].depends_on) {
      const auto other = std::ranges::find(charter_.roles, dependency.role, &RoleCharter::name);
      const Tally& tally = tallies_.at(static_cast<size_t>(other - charter_.roles.begin()));
      if (dependency.until == Milestone::kReady && tally.live > 0 &&
          tally.ready < needed_of(*other))
        return &*other;
    }
  }
  return nullptr;
}

void Lifecycle::release_roles() {
  for (size_t role = 0; role < charter_.roles.size(); ++role) {
    const RoleCharter& waiting = charter_.roles[role];
    if (state_.roles[role].released) continue;
    if (state_.verdict && waiting.completion != Completion::kFinish) continue;
    bool ready = true;
    for (const Dependency& dependency : waiting.depends_on) {
      const auto other = std::ranges::find(charter_.roles, dependency.role, &RoleCharter::name);
      const Tally& tally = tallies_.at(static_cast<size_t>(other - charter_.roles.begin()));
      const int reached = std::array{tally.started, tally.ready, tally.succeeded}.at(
          static_cast<size_t>(dependency.until));
      if (reached >= needed_of(*other)) continue;
      ready = false;
      if (tally.settled == other->replicas && !state_.verdict) {
        conclude(
            {Phase::kFailed, Cause::kUnknown,
             format(
                 "role {} cannot start, because role {} never {}", waiting.name, other->name,
                 dependency.until == Milestone::kReady ? "got ready" : name_of(dependency.until)),
             true});
        return;
      }
    }
    if (!ready) continue;
    state_.roles[role].released = true;
    for (int index = 0; index < waiting.replicas; ++index) start(role, index);
  }
}

// Decides whether the job has succeeded, or can no longer.
void Lifecycle::judge() {
  const auto all_settled = [&](Completion completion) {
    for (size_t role = 0; role < tallies_.size(); ++role) {
      const RoleCharter& charter = charter_.roles[role];
      if (charter.completion == completion && tallies_[role].settled < charter.replicas) {
        return false;
      }
    }
    return true;
  };
  const SuccessPolicy& success = charter_.success;
  const int succeeded = total(&Tally::succeeded);
  if (success.after > 0 && succeeded >= success.after) conclude({Phase::kSucceeded});
  // With no required role, a rule is to end the job. If none does, the `finish` roles decide.
  const bool any_required = std::ranges::any_of(charter_.roles, [](const RoleCharter& role) {
    return role.completion == Completion::kRequired && role.replicas > 0;
  });
  const Completion deciding = any_required ? Completion::kRequired : Completion::kFinish;
  if (!state_.verdict && all_settled(deciding)) {
    bool enough = succeeded >= std::max(success.after, success.at_least);
    for (size_t role = 0; role < tallies_.size(); ++role) {
      const RoleCharter& charter = charter_.roles[role];
      enough = enough && (charter.completion != deciding ||
                          tallies_[role].succeeded >= charter.min_succeeded);
    }
    conclude(enough ? Verdict{Phase::kSucceeded}
                    : Verdict{Phase::kFailed, Cause::kUnknown, "too few replicas succeeded", true});
  }
  if (state_.verdict && !state_.verdict->stopping && all_settled(Completion::kFinish)) {
    stop_all(charter_.grace_period);
  }
}

void Lifecycle::conclude(Verdict verdict) {
  if (state_.verdict) return;
  state_.verdict = std::move(verdict);
  if (state_.verdict->phase != Phase::kSucceeded) {
    stop_all(charter_.grace_period);
    return;
  }
  set_timer({now_ + charter_.grace_period,
             charter_.success.lets_finish ? Alarm::kStillFinishing : Alarm::kFinish});
}

void Lifecycle::start(size_t role, int index) {
  ReplicaRun run{role, index};
  update(run, [&](ReplicaState& replica) {
    run.attempt = std::max(replica.attempt + 1, state_.gang_attempt);
    replica = {.stage = Stage::kStarting,
               .attempt = run.attempt,
               .quick_restarts = replica.quick_restarts};
  });
  state_.attempt = std::max(state_.attempt, run.attempt);
  effects_.emplace_back(StartReplica{run});
  respond({Trigger::kPending, run});
}

void Lifecycle::stop(const ReplicaRun& run, Duration grace) {
  const Stage stage = replica_of(run).stage;
  if (!is_live(stage)) return;
  update(run, [&](ReplicaState& replica) {
    replica.stage = Stage::kStopping;
    replica.is_killed = replica.is_killed || grace == Duration::zero();
    if (replica.outcome == Outcome::kOpen) replica.outcome = Outcome::kStopped;
  });
  if (grace == Duration::zero()) {
    effects_.emplace_back(KillReplica{run});
    return;
  }
  if (stage != Stage::kStopping) effects_.emplace_back(StopReplica{run});
  if (stage != Stage::kStopping || grace < charter_.grace_period) {
    set_timer({now_ + grace, Alarm::kKill, run});
  }
}

// The grace period is for ranks, and none is left. Open MPI's mpirun sometimes hangs at this point.
void Lifecycle::end_mutual_wait() {
  for (size_t role = 0; role < state_.roles.size(); ++role) {
    for (int index = 0; index < charter_.roles[role].replicas; ++index) {
      const ReplicaRun run{role, index, replica_of({role, index}).attempt};
      update(run, [](ReplicaState& replica) { replica.awaits_peers = false; });
      if (!replica_of(run).is_killed) stop(run, std::min(kLeftoverGrace, charter_.grace_period));
    }
  }
}

void Lifecycle::stop_all(Duration grace) {
  if (state_.verdict) {
    state_.verdict->stopping = true;
    state_.restart_at.reset();
  }
  for (size_t role = 0; role < state_.roles.size(); ++role) {
    for (int index = 0; index < charter_.roles[role].replicas; ++index) {
      const ReplicaRun run{role, index, replica_of({role, index}).attempt};
      update(run, [](ReplicaState& replica) { replica.restart_at.reset(); });
      stop(run, grace);
    }
  }
}

void Lifecycle::schedule_restart(const ReplicaRun& run, Instant due) {
  update(run, [&](ReplicaState& replica) { replica.restart_at = due; });
  if (is_live(replica_of(run).stage)) {
    stop(run, charter_.grace_period);
  } else if (due <= now_) {
    start(run.role, run.index);
  } else {
    set_timer({due, Alarm::kRestartReplica, run});
  }
}

void Lifecycle::set_timer(Timer timer) {
  state_.timers.push_back(timer);
  std::ranges::push_heap(state_.timers, std::greater{}, &Timer::due);
}

void Lifecycle::announce(std::string text) { effects_.emplace_back(Announce{std::move(text)}); }

// Null unless this very run is live.
ReplicaState* Lifecycle::find(const ReplicaRun& run) {
  if (run.role >= state_.roles.size() || run.index < 0 ||
      run.index >= charter_.roles[run.role].replicas) {
    return nullptr;
  }
  ReplicaState& replica = replica_of(run);
  return replica.attempt == run.attempt && is_live(replica.stage) ? &replica : nullptr;
}

ReplicaState& Lifecycle::replica_of(const ReplicaRun& run) {
  return state_.roles.at(run.role).replicas.at(static_cast<size_t>(run.index));
}

std::string Lifecycle::name_of_replica(const ReplicaRun& run) const {
  return format("{}-{}", charter_.roles[run.role].name, run.index);
}

bool Lifecycle::gang_is_stopping() const {
  if (state_.verdict) return state_.verdict->stopping;
  return state_.pause || state_.inquest || state_.phase == Phase::kRestarting;
}

int Lifecycle::total(int Tally::* count) const {
  int sum = 0;
  for (const Tally& tally : tallies_) sum += tally.*count;
  return sum;
}

void Lifecycle::count(size_t role, const ReplicaState& replica, int sign) {
  Tally& tally = tallies_[role];
  const bool stays = !replica.restart_at && !replica.awaits_rule;
  if (is_live(replica.stage)) tally.live += sign;
  if (is_live(replica.stage) && replica.awaits_peers) tally.awaiting_peers += sign;
  if (replica.stage == Stage::kStarting) tally.starting += sign;
  if (replica.started) tally.started += sign;
  if (replica.is_ready || (stays && replica.outcome == Outcome::kSucceeded)) tally.ready += sign;
  if (stays && replica.outcome == Outcome::kSucceeded) tally.succeeded += sign;
  if (stays && replica.outcome != Outcome::kOpen) tally.settled += sign;
}

State state_after(const Charter& charter, State state, const Event& event, Instant now) {
  Lifecycle lifecycle(charter, std::move(state));
  lifecycle.apply(event, now);
  return lifecycle.state();
}

}  // namespace covey
