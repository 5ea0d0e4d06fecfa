#include "core/lifecycle/state.h"

#include <algorithm>
#include <numeric>

#include "base/json.h"

namespace covey {

const Failure* fatal_failure(const State& state) {
  const bool blames = state.verdict && state.verdict->blames_failure && !state.failures.empty();
  return blames ? &state.failures.back() : nullptr;
}

const Failure* restarting_failure(const State& state) {
  const bool is_for_one =
      state.inquest || (state.phase == Phase::kRestarting && state.resize.empty());
  return is_for_one && !state.failures.empty() ? &state.failures.back() : nullptr;
}

int wanted_size(const ElasticRole& elastic, const State& state) {
  return state.wanted > 0 ? state.wanted : elastic.initial;
}

std::string reason_of(const State& state) {
  if (const Failure* failure = fatal_failure(state)) {
    const std::string& more = state.verdict->reason;
    return describe(*failure) + (more.empty() ? "" : "; " + more);
  }
  if (state.verdict && state.verdict->phase == Phase::kSucceeded && state.swallowed) {
    return describe(*state.swallowed) + ", but its command went on and exited with 0";
  }
  if (state.verdict) return state.verdict->reason;
  if (state.pause) {
    const bool waits = state.phase == Phase::kQueued && !state.delay.empty();
    return state.pause->reason + (waits ? "; " + state.delay : "");
  }
  if (const Failure* failure = restarting_failure(state)) return describe(*failure);
  if (!state.resize.empty()) return state.resize;
  return state.delay.empty() ? state.awaited : state.delay;
}

std::vector<int> ranks_in(const Charter& charter, const State& state, size_t role, int replica) {
  int first = 0;
  for (const auto& [name, each] : charter.trainers) {
    const auto index = static_cast<size_t>(
        std::ranges::find(charter.roles, name, &RoleCharter::name) - charter.roles.begin());
    if (index == role) {
      std::vector<int> ranks(static_cast<size_t>(each));
      std::iota(ranks.begin(), ranks.end(), first + replica * each);
      return ranks;
    }
    first += each * static_cast<int>(state.roles.at(index).replicas.size());
  }
  return {};
}

Duration running_time(const State& state, Instant now) {
  if (!state.started) return {};
  return state.parked_at.value_or(state.ended.value_or(now)) - *state.started - state.time_parked;
}

Cause cause_of(const State& state) {
  if (const Failure* failure = fatal_failure(state)) return failure->cause;
  return state.verdict ? state.verdict->cause : Cause::kNone;
}

COVEY_JSON_ENUM(Alarm)
COVEY_JSON_MEMBERS(ReplicaState, stage, outcome, attempt, started, restart_at, awaits_rule,
                   has_agent, is_ready, awaits_peers, is_killed, quick_restarts, host, pids)
COVEY_JSON_MEMBERS(RoleState, released, replicas, rule_uses)
COVEY_JSON_MEMBERS(Verdict, phase, cause, reason, blames_failure, stopping)
COVEY_JSON_MEMBERS(Timer, due, alarm, run, rule)
COVEY_JSON_MEMBERS(AttemptRecord, attempt, started, replicas, ended, cause, reason)
COVEY_JSON_MEMBERS(State, phase, attempt, gang_attempt, started, gang_started, restart_at, ended,
                   retries_used, infrastructure_retries_used, quick_restarts, rule_uses, roles,
                   failures, verdict, timers, pause, parked_at, time_parked, preemptions, delay,
                   inquest, wanted, room, resize, attempts, lost_since, time_lost, stacks, seats,
                   swallowed, takeovers, quick_takeovers, last_takeover, troubles, awaited)

}  // namespace covey
