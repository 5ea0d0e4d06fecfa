// Which of a gang's failures a Lifecycle blames, and what it remembers of each attempt.

#include <algorithm>
#include <map>

#include "lifecycle/lifecycle.h"

namespace covey {
namespace {

constexpr size_t kAttemptsKept = 50;
// A machine is avoided once it has had this many failures that may be its fault.
constexpr int kStrikes = 2;

}  // namespace

// Rules may answer for one replica alone, which leaves no moment to hear the others.
bool Lifecycle::may_hold_inquest() const {
  return charter_.retries.scope == RetryScope::kJob && charter_.rules.empty() &&
         std::ranges::all_of(charter_.roles, [](const auto& role) { return role.rules.empty(); });
}

// Reports from different agents can cross, and a victim can exit before the process that it lost.
void Lifecycle::hear_late_failure(const ReplicaRun& run, const Failure& failure) {
  const bool is_restarting = state_.restart_at && state_.resize.empty();
  if (!(fatal_failure(state_) != nullptr || state_.inquest || is_restarting)) return;
  if (state_.failures.empty()) return;
  Failure& blamed = state_.failures.back();
  if (blamed.who.attempt < state_.gang_attempt) return;
  if (!takes_blame_from(failure, blamed)) {
    add_peer(blamed, failure);
    return;
  }
  Failure cleared = std::exchange(blamed, failure);
  blamed.peers = std::move(cleared.peers);
  add_peer(blamed, cleared);
  update(run, [](ReplicaState& replica) { replica.outcome = Outcome::kFailed; });
  if (is_restarting) announce("before that, " + describe(failure));
}

void Lifecycle::close_inquest() {
  state_.inquest = false;
  if (state_.verdict || state_.pause) return;
  const Failure failure = state_.failures.back();
  const auto role = std::ranges::find(charter_.roles, failure.who.role, &RoleCharter::name);
  answer_failure({static_cast<size_t>(role - charter_.roles.begin()), failure.who.replica,
                  failure.who.attempt},
                 failure);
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
    record.cause = state_.pause->requeue ? "preempted" : "suspended";
  } else if (const Failure* failure = restarting_failure(state_)) {
    record.cause = name_of(failure->cause);
  } else {
    record.cause = state_.resize.empty() ? "unknown" : "resized";
  }
}

}  // namespace covey
