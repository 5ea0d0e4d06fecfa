#pragma once

#include "targets/driver.h"

namespace covey {

std::unique_ptr<PreparedJob> prepare_slurm_job(const JobRequest& request, Diagnostics& diagnostics);

}  // namespace covey
