#include "targets/kubernetes/operator/progress.h"

#include <algorithm>

#include "base/utf8.h"
#include "targets/kubernetes/operator/blueprint.h"
#include "targets/kubernetes/operator/pod_gang.h"

namespace covey {
namespace {

void count_by_phase(const PodFacts& pod, RoleProgress& role) {
  ++(pod.phase == PodPhase::kRunning     ? role.running
     : pod.phase == PodPhase::kSucceeded ? role.succeeded
     : pod.phase == PodPhase::kFailed    ? role.failed
                                         : role.pending);
}

// Once the job is decided the lifecycle hears of no more ends, so only the pod tells of those.
void count_replica(const ReplicaState& replica, const PodFacts* pod, bool is_decided,
                   RoleProgress& role) {
  const bool is_there = pod != nullptr && !pod->is_gone && !pod->is_finished();
  const bool is_between_runs = is_there && replica.restart_at && !pod->failure;
  if (replica.outcome == Outcome::kSucceeded && !is_between_runs) {
    ++role.succeeded;
  } else if (replica.outcome == Outcome::kFailed && !is_between_runs) {
    ++role.failed;
  } else if (pod != nullptr && !pod->is_leaving() && (is_there || is_decided)) {
    count_by_phase(*pod, role);
  }
}

// Volcano counts the pods that there are, whatever they have meant for the job.
void count_pods(const Blueprint& blueprint, const PodTable& pods, const std::set<PodKey>& leaving,
                Progress& progress) {
  const std::vector<RoleCharter>& roles = blueprint.charter.roles;
  for (const auto& [key, pod] : pods.all()) {
    const auto known = std::ranges::find(roles, key.first, &RoleCharter::name);
    if (pod.is_leaving() || leaving.contains(key)) {
      ++progress.terminating;
    } else if (known != roles.end()) {
      count_by_phase(pod, progress.roles[static_cast<size_t>(known - roles.begin())]);
    }
  }
}

// Whether what a restart has to take away is still there, or its pause is not over.
bool is_between_runs(const State& state, const Progress& progress) {
  const auto has_one_waiting = [](const RoleState& role) {
    return std::ranges::any_of(role.replicas,
                               [](const ReplicaState& one) { return one.restart_at.has_value(); });
  };
  return progress.terminating > 0 || state.phase == Phase::kRestarting ||
         (state.pause && !is_parked(state.phase)) ||
         std::ranges::any_of(state.roles, has_one_waiting);
}

// As `covey why` would put it. A rank that only lost a peer is named after the one that went first.
std::string explanation_of(const State& state, const Failure& last, std::string text) {
  const Failure* blamed = &last;
  for (const Failure& earlier : state.failures) {
    if (last.is_unclear && !earlier.is_unclear && last.at - earlier.at < std::chrono::minutes(1))
      blamed = &earlier;
  }
  if (blamed != &last) text = describe(*blamed) + "; after that, " + text;
  return blamed->advice.empty() ? text : text + "; " + blamed->advice;
}

bool counts_as_running(const Blueprint& blueprint, const State& state, const Progress& progress) {
  int running = 0;
  int begun = 0;
  int replicas = 0;
  for (size_t index = 0; const RoleProgress& role : progress.roles) {
    if (index++ == blueprint.leader) running = role.running;
    begun += role.running + role.succeeded + role.failed;
    replicas += role.replicas;
  }
  switch (blueprint.head.family) {
    case Family::kVolcano:
      return begun >= progress.min_available && !is_parked(state.phase);
    case Family::kMpiSsh:
      return running > 0 && begun == replicas;
    case Family::kCovey:
      return state.phase == Phase::kRunning;
    default:
      return running > 0;
  }
}

Progress::Status stage_of(const Blueprint& blueprint, const PodGang& gang, const PodTable& pods,
                          const Progress& progress) {
  using enum Progress::Status;
  const State& state = gang.lifecycle().state();
  if (state.phase == Phase::kSucceeded) return kSucceeded;
  if (state.phase == Phase::kFailed) return kFailed;
  if (const std::string& action = gang.actions().ending; state.phase == Phase::kCancelled)
    return action == "AbortJob" ? kAborted : action == "CompleteJob" ? kSucceeded : kTerminated;
  if (state.pause && !state.pause->requeue) return kSuspended;
  if (blueprint.head.family == Family::kVolcano) {
    if (is_between_runs(state, progress)) return kRestarting;
  } else if (gang.is_replacing(pods)) {
    return kRestarting;
  }
  return counts_as_running(blueprint, state, progress) ? kRunning : kCreated;
}

}  // namespace

Progress progress_of(const Blueprint& blueprint, const RunPolicy& policy, const PodGang& gang,
                     const PodTable& pods, const std::set<PodKey>& leaving) {
  const State& state = gang.lifecycle().state();
  const bool is_volcano = blueprint.head.family == Family::kVolcano;
  Progress progress{.reason = reason_of(state),
                    .cause = cause_of(state),
                    .started = state.started,
                    .retries = is_volcano ? gang.actions().restarts : state.retries_used,
                    .min_available = blueprint.min_available,
                    .is_ended_by_action = !gang.actions().ending.empty()};
  for (size_t role = 0; role < state.roles.size(); ++role) {
    const RoleCharter& charter = gang.lifecycle().charter().roles[role];
    progress.roles.push_back(
        {blueprint.roles[role].type, blueprint.roles[role].selector, charter.replicas});
    if (is_volcano) continue;
    for (int index = 0; const ReplicaState& replica : state.roles[role].replicas) {
      count_replica(replica, pods.find({charter.name, index++}), state.verdict.has_value(),
                    progress.roles.back());
    }
  }
  if (is_volcano) count_pods(blueprint, pods, leaving, progress);
  progress.stage = stage_of(blueprint, gang, pods, progress);
  if (progress.stage == Progress::Status::kRestarting && !state.failures.empty() && !state.pause)
    progress.reason = explanation_of(state, state.failures.back(), describe(state.failures.back()));
  if (const Failure* failure = fatal_failure(state))
    progress.reason = explanation_of(state, *failure, progress.reason);
  if (!progress.has_ended() || is_volcano) return progress;

  // This is the last that is written, so it tells what the clean-up will leave.
  for (RoleProgress& role : progress.roles) {
    if (state.phase == Phase::kSucceeded && blueprint.head.family < Family::kTrainer)
      role.succeeded += std::exchange(role.running, 0);
    if (policy.clean != CleanPods::kNone) role.running = role.pending = 0;
  }
  return progress;
}

std::string message_of(const Progress& progress) {
  constexpr size_t kLongestMessage = 2000;
  return std::string(first_characters(progress.reason, kLongestMessage));
}

void put_count(Json& object, const char* key, int count) {
  object.erase(key);
  if (count > 0) object[key] = count;
}

}  // namespace covey
