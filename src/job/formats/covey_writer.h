#pragma once

#include "base/json_fwd.h"
#include "job/spec/job.h"

namespace covey {

// The job in Covey's own format, without what is the default. read_covey gives the same job back.
// Secrets stay references.
Json write_covey(const Job& job);

}  // namespace covey
