#pragma once

// What one of Volcano's CronJobs needs next, from what the cluster shows. No I/O, and no clock.

#include "targets/kubernetes/operator/workflow_step.h"

namespace covey {

WorkflowStep plan_cron_job(const Json& cron_job, const std::vector<MemberJob>& jobs, Instant now);

}  // namespace covey
