#include "targets/kubernetes/operator/progress.h"

#include <algorithm>

#include "targets/kubernetes/operator/blueprint.h"
#include "targets/kubernetes/operator/pod_gang.h"

namespace covey {
namespace {

void count_replica(const ReplicaState& replica, const PodFacts* pod, RoleProgress& role) {
  const bool is_there = pod != nullptr && !pod->is_gone && !pod->is_finished();
  const bool is_between_runs = is_there && replica.restart_at && !pod->failure;
  if (replica.outcome == Outcome::kSucceeded && !is_between_runs) {
    ++role.succeeded;
  } else if (replica.outcome == Outcome::kFailed && !is_between_runs) {
    ++role.failed;
  } else if (is_there && pod->is_deleting) {
    ++role.terminating;
  } else if (is_there) {
    ++(pod->phase == PodPhase::kRunning ? role.running : role.pending);
  }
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
      return begun >= progress.min_available;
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
  if (state.phase == Phase::kCancelled) return blueprint.aborts ? kAborted : kTerminated;
  if (state.pause && !state.pause->requeue) return kSuspended;
  if (gang.is_replacing(pods)) return kRestarting;
  return counts_as_running(blueprint, state, progress) ? kRunning : kCreated;
}

}  // namespace

Progress progress_of(const Blueprint& blueprint, const RunPolicy& policy, const PodGang& gang,
                     const PodTable& pods) {
  const State& state = gang.lifecycle().state();
  Progress progress{.reason = reason_of(state),
                    .cause = cause_of(state),
                    .started = state.started,
                    .retries = state.retries_used,
                    .min_available = blueprint.min_available};
  for (size_t role = 0; role < state.roles.size(); ++role) {
    const RoleCharter& charter = gang.lifecycle().charter().roles[role];
    progress.roles.push_back(
        {blueprint.roles[role].type, blueprint.roles[role].selector, charter.replicas});
    for (int index = 0; const ReplicaState& replica : state.roles[role].replicas)
      count_replica(replica, pods.find({charter.name, index++}), progress.roles.back());
  }
  progress.stage = stage_of(blueprint, gang, pods, progress);
  if (progress.stage == Progress::Status::kRestarting && !state.failures.empty() && !state.pause)
    progress.reason = describe(state.failures.back());
  if (!progress.has_ended()) return progress;

  // This is the last that is written, so it tells what the clean-up will leave.
  for (RoleProgress& role : progress.roles) {
    if (state.phase == Phase::kSucceeded && blueprint.head.family < Family::kTrainer)
      role.succeeded += std::exchange(role.running, 0);
    if (policy.clean != CleanPods::kNone) role.running = role.pending = 0;
    role.terminating = 0;
  }
  return progress;
}

}  // namespace covey
