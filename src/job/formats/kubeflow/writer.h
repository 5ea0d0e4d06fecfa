#pragma once

#include "base/json_fwd.h"
#include "job/spec/job.h"

namespace covey {

// The training operator's kind for the job's framework. Throws Error if there is none.
Json write_kubeflow_job(const Job& job);

}  // namespace covey
