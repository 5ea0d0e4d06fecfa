#pragma once

// The pods that Covey runs beside a job's own.

#include <string>

#include "base/json_fwd.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

// The supervisor's pod, and one that only has the job's output mounted.
Json supervisor_pod_of(const PodJob& job, const std::string& account);
Json output_pod_of(const PodJob& job);

// What a supervisor may do.
Json supervisor_role_of(const PodJob& job);

}  // namespace covey
