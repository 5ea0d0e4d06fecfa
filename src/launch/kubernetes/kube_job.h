#pragma once

#include "launch/cluster_job.h"

namespace covey {

std::unique_ptr<ClusterJob> prepare_kube_job(ClusterRequest request, Diagnostics& diagnostics);

// `note` is the job's footprint.
void resume_kube_job(Supervision supervision, const Json& note);

}  // namespace covey
