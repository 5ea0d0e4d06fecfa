#pragma once

#include "targets/driver.h"

namespace covey {

std::unique_ptr<ClusterJob> prepare_slurm_job(const ClusterRequest& request,
                                              Diagnostics& diagnostics);

// `note` is what the job's last deputy has saved.
void resume_slurm_job(Supervision supervision, const Json& note);

}  // namespace covey
