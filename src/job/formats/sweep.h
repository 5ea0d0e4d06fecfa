#pragma once

// A sweep's jobs come from reading one file again for each combination of values.

#include <functional>
#include <optional>

#include "job/spec/job.h"
#include "job/spec/params.h"

namespace covey {

// Reads the job with these parameters set. Absent if that failed.
using JobReader = std::function<std::optional<Job>(const Params& set)>;

// Gives `take` each job of the sweep, until it returns false; or the one job, if there is no sweep.
// `asked` adds to the file's sweep, and `set` fixes parameters that it would vary. Returns the
// sweep as it was run. Throws Error past the limit on its size.
std::optional<Sweep> read_sweep_jobs(const JobReader& read, const Params& set, const Sweep& asked,
                                     const std::function<bool(Job)>& take);

// Takes out of the job's sweep what `set` fixes, and the sweep itself if nothing is left.
void narrow_sweep(Job& job, const Params& set);

}  // namespace covey
