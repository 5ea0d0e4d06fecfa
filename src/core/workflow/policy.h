#pragma once

// What makes a workflow a pipeline, a search or a schedule. The Workflow keeps the members' stages
// and handles cancellation, and tells its policy nothing once it is cancelled.

#include "core/workflow/workflow.h"

namespace covey {

class WorkflowPolicy {
 public:
  virtual ~WorkflowPolicy() = default;

  // The members that exist from the start.
  virtual void populate(Workflow& /*workflow*/) {}
  virtual void open(Workflow& workflow) = 0;
  virtual void member_ended(Workflow& workflow, MemberKey key) = 0;

  virtual bool heeds(const MemberReported& /*report*/) const { return false; }
  virtual void member_reported(Workflow& /*workflow*/, const MemberReported& /*report*/) {}

  virtual std::optional<Instant> deadline() const { return std::nullopt; }
  virtual std::optional<Instant> since() const { return std::nullopt; }
  virtual void time_came(Workflow& /*workflow*/, Instant /*now*/) {}
  virtual void resumed(Instant /*now*/) {}

  // Asked whenever all members have ended. Absent if there may be more.
  virtual std::optional<WorkflowEnd> outcome(const Workflow& workflow) const = 0;
};

std::unique_ptr<WorkflowPolicy> make_policy(const PipelinePlan& plan);
std::unique_ptr<WorkflowPolicy> make_policy(const SearchPlan& plan);
std::unique_ptr<WorkflowPolicy> make_policy(const SchedulePlan& plan);

}  // namespace covey
