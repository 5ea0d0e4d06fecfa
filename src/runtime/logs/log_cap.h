#pragma once

// A limit on one job's logs, for a directory that has less room than its disk shows. A pod's has.

#include <cstdint>

#include "runtime/job_dir.h"

namespace covey {

// Throws Error.
void cap_logs(const JobDir& dir, uint64_t bytes);
// UINT64_MAX if there is none.
uint64_t log_cap_of(const JobDir& dir);

}  // namespace covey
