#pragma once

// What a JobFlow or a JobTemplate needs next, from what the cluster shows. No I/O, and no clock.

#include <functional>

#include "targets/kubernetes/operator/workflow_step.h"

namespace covey {

// The JobTemplate of this name in the flow's namespace, or null.
using TemplateLookup = std::function<const Json*(const std::string& name)>;

WorkflowStep plan_job_flow(const Json& flow, const std::vector<MemberJob>& jobs,
                           const TemplateLookup& templates, Instant now);

// `jobs` are those that were made from it.
WorkflowStep plan_job_template(const std::vector<MemberJob>& jobs);

}  // namespace covey
