#pragma once

// From a job as it was read to one for pods, with no cluster at hand.

#include "targets/driver.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

// The client and the supervisor both do this, with the same result.
PodJob assemble_for_pods(Job job, const std::optional<std::string>& entry_point,
                         Diagnostics& diagnostics);

// Settles the job's terms, but for its namespace, and reports what cannot be done in pods.
PodJob settle_pod_job(const JobRequest& request, Diagnostics& diagnostics);

}  // namespace covey
