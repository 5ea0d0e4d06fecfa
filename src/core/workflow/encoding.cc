// A workflow's plan and events, as they are stored.

#include "base/error.h"
#include "base/json.h"
#include "core/lifecycle/events.h"
#include "core/workflow/workflow.h"

namespace covey {

COVEY_JSON_MEMBERS(StepPlan, name, id, after, is_foreign)
COVEY_JSON_MEMBERS(PipelinePlan, steps)
COVEY_JSON_MEMBERS(SearchPlan, sweep, given, are_held)
COVEY_JSON_MEMBERS(SchedulePlan, schedule, since)
COVEY_JSON_MEMBERS(MemberSubmitted, member, id, params)
COVEY_JSON_MEMBERS(MemberRefused, member, reason)
COVEY_JSON_MEMBERS(MemberReported, member, step, value)
COVEY_JSON_MEMBERS(MemberEnded, member, phase, value, has_diverged, results)
COVEY_JSON_MEMBERS(WorkflowPaused, is_paused)
COVEY_JSON_MEMBERS(WorkflowCancelled, reason, cause, kills)
COVEY_JSON_MEMBERS(WorkflowEnd, phase, reason, results, cause, at)

Json plan_to_json(const WorkflowPlan& plan) { return tagged_json(plan); }

WorkflowPlan plan_from_json(const Json& json) {
  if (auto plan = from_tagged_json<WorkflowPlan>(json)) return *plan;
  throw Error("a newer Covey has stored a kind of workflow that this one does not know");
}

Json workflow_event_to_json(const WorkflowEvent& event) { return tagged_json(event); }

std::optional<WorkflowEvent> workflow_event_from_json(const Json& json) {
  return from_tagged_json<WorkflowEvent>(json);
}

}  // namespace covey
