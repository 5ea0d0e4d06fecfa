#pragma once

// One round of requests on behalf of a JobFlow, a JobTemplate or a CronJob.
//
// The operator stores nothing of its own for these. Three rules keep a job from being lost or run
// twice, wherever the operator is killed:
// - A job's name follows from its step or its time, so it cannot be created twice while it exists.
// - The operator deletes a job only once its owner's `status` tells of it.
// - A round does nothing unless the owner is still as it was when the round was planned.

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "job/spec/diagnostics.h"
#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/operator/step.h"
#include "targets/kubernetes/operator/workflow_kinds.h"

namespace covey {

// What the watch has shown of one of Volcano's jobs.
struct MemberJob {
  std::string name;
  std::string uid;
  std::string owner_uid;
  Instant created;
  std::optional<Instant> scheduled;
  bool is_being_deleted = false;
  Json status;

  std::string phase() const;
  // An aborted job has not, since it may be resumed.
  bool has_ended() const;
};
MemberJob member_job_of(const Json& object);

// Its parts are carried out in this order.
struct WorkflowStep {
  Json status;  // All of it. Null leaves it as it is.
  std::vector<MemberJob> remove;
  std::vector<Json> create;
  std::vector<ClusterEvent> notices;  // Each is told once, for as long as steps repeat it.
  std::optional<Instant> wake_at;
};

// A job that goes with `owner`.
Json owned_volcano_job(const Json& owner, const std::string& name, Json spec);

// The diagnostics of an object's `spec`, as events.
std::vector<ClusterEvent> notices_of(const Diagnostics& diagnostics);

struct WorkflowStepResult {
  bool has_recorded = false;  // The owner's status is the step's.
  bool is_outdated = false;   // The owner has a newer version, which the watch will show.
  Strings touched;            // The jobs of which the watch will bring news.
  std::vector<ClusterEvent> events;
  std::vector<ClusterEvent> refusals;
};

// Throws Error if the owner cannot be read or written. What goes wrong with a job is a refusal.
WorkflowStepResult carry_out(KubeApi& api, const WorkflowKind& kind, const Json& owner,
                             const WorkflowStep& step);

}  // namespace covey
