#pragma once

#include "targets/driver.h"
#include "targets/kubernetes/run/cluster_objects.h"

namespace covey {

std::unique_ptr<PreparedJob> prepare_kube_job(JobRequest request, Diagnostics& diagnostics);

// Turns this process into the supervisor of a job's pods, by the order in the job's directory.
void supervise_from_here(Supervision supervision, const ClusterObjects& on_cluster,
                         const Strings& remarks);

}  // namespace covey
