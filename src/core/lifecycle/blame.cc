// Which of a gang's failures a Lifecycle blames, and what it remembers of each attempt.

#include <algorithm>
#include <map>
#include <utility>

#include "base/format.h"
#include "core/lifecycle/lifecycle.h"
#include "core/lifecycle/world.h"

namespace covey {
namespace {

constexpr size_t kAttemptsKept = 50;
// A machine is avoided once it has had this many failures that may be its fault.
constexpr int kStrikes = 2;

void replace_blamed(Failure& blamed, const Failure& other) {
  Failure cleared = std::exchange(blamed, other);
  blamed.peers = std::move(cleared.peers);
  add_peer(blamed, cleared);
}

}  // namespace

void Lifecycle::handle(const ReplicaObserved& event) {
  const ReplicaState* replica = find(event.run);
  if (replica == nullptr) return;
  update(event.run, [&](ReplicaState& same) {
    same.is_ready = same.is_ready || event.is_ready;
    same.awaits_peers = same.awaits_peers || event.awaits_peers;
  });
  if (!state_.swallowed) state_.swallowed = event.swallowed;
  const std::string name = name_of_replica(event.run);
  for (const Seat& seat : event.seats) {
    const std::string& holder =
        state_.seats.try_emplace(format("{} {}", seat.library, seat.rank), name).first->second;
    if (holder == name) continue;
    Failure failure = rank_taken_twice(seat.library, seat.rank, "a process of " + holder);
    failure.who = {event.run.attempt, charter_.roles[event.run.role].name, event.run.index};
    failure.host = replica->host;
    failure.at = now_;
    handle(ReplicaFailed{event.run, std::move(failure)});
    return;
  }
}

// Rules may answer for one replica alone, which leaves no moment to hear the others.
bool Lifecycle::may_hold_inquest() const {
  return charter_.retries.scope == RetryScope::kJob && charter_.rules.empty() &&
         std::ranges::all_of(charter_.roles, [](const auto& role) { return role.rules.empty(); });
}

// Reports from different agents can cross, and a victim can exit before the process that it lost.
void Lifecycle::hear_late_failure(const ReplicaRun& run, const Failure& failure) {
  const bool is_restarting = state_.restart_at && state_.resize.empty();
  if (fatal_failure(state_) == nullptr && !state_.inquest && !is_restarting) return;
  if (state_.failures.empty()) return;
  Failure& blamed = state_.failures.back();
  if (blamed.who.attempt < state_.gang_attempt) return;
  if (!takes_blame_from(failure, blamed)) {
    add_peer(blamed, failure);
    return;
  }
  replace_blamed(blamed, failure);
  update(run, [](ReplicaState& replica) { replica.outcome = Outcome::kFailed; });
  if (is_restarting) announce("before that, " + describe(failure));
}

void Lifecycle::close_inquest() {
  state_.inquest = false;
  if (state_.verdict || state_.pause) return;
  Failure& blamed = state_.failures.back();
  // Only these errors are sure to be about a peer, and not about some server.
  const bool misses_rank = blamed.guilt == Guilt::kVictim &&
                           (blamed.symptom == Symptom::kGloo || blamed.symptom == Symptom::kNccl);
  if (std::optional<Failure> left = misses_rank ? deserter() : std::nullopt) {
    left->at = blamed.at;
    replace_blamed(blamed, *left);
  }
  const Failure failure = blamed;
  answer_failure(run_of(failure.who), failure);
}

ReplicaRun Lifecycle::run_of(const ProcessId& who) const {
  const auto role = std::ranges::find(charter_.roles, who.role, &RoleCharter::name);
  return {static_cast<size_t>(role - charter_.roles.begin()), who.replica, who.attempt};
}

std::optional<Failure> Lifecycle::deserter() const {
  for (size_t role = 0; role < state_.roles.size(); ++role) {
    const std::vector<ReplicaState>& replicas = state_.roles[role].replicas;
    const auto done = std::ranges::find(replicas, Outcome::kSucceeded, &ReplicaState::outcome);
    if (done == replicas.end()) continue;
    const auto index = static_cast<int>(done - replicas.begin());
    const std::vector<int> ranks = ranks_in(charter_, state_, role, index);
    if (ranks.empty()) continue;
    return Failure{.cause = Cause::kExit,
                   .who = {done->attempt, charter_.roles[role].name, index, "0", ranks.front()},
                   .host = done->host,
                   .detail = kExitedEarly,
                   .guilt = Guilt::kSuspect};
  }
  return std::nullopt;
}

Strings Lifecycle::shunned_hosts() const {
  std::map<std::string, int> strikes;
  Strings hosts;
  for (const Failure& failure : state_.failures) {
    if (may_be_machines_fault(failure) && !failure.host.empty() &&
        ++strikes[failure.host] == kStrikes) {
      hosts.push_back(failure.host);
    }
  }
  return hosts;
}

void Lifecycle::begin_record() {
  std::vector<AttemptRecord>& records = state_.attempts;
  if (records.size() == kAttemptsKept) records.erase(records.begin());
  AttemptRecord& record = records.emplace_back(AttemptRecord{state_.attempt, now_});
  for (const RoleCharter& role : charter_.roles) record.replicas += role.replicas;
}

void Lifecycle::end_record() {
  if (state_.attempts.empty() || state_.attempts.back().ended) return;
  AttemptRecord& record = state_.attempts.back();
  record.ended = now_;
  record.reason = reason_of(state_);
  if (state_.verdict) {
    record.cause = cause_of(state_);
  } else if (state_.pause) {
    record.cause = state_.pause->requeue ? state_.pause->cause : Cause::kSuspended;
  } else if (const Failure* failure = restarting_failure(state_)) {
    record.cause = failure->cause;
  } else {
    record.cause = state_.resize.empty() ? Cause::kUnknown : Cause::kResized;
  }
}

}  // namespace covey
