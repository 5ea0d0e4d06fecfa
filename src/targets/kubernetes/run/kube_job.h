#pragma once

#include "targets/driver.h"

namespace covey {

std::unique_ptr<ClusterJob> prepare_kube_job(ClusterRequest request, Diagnostics& diagnostics);

// `note` is the job's record of objects.
void resume_kube_job(Supervision supervision, const Json& note);

}  // namespace covey
