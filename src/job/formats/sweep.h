#pragma once

// A sweep's jobs come from reading one file again for each combination of values.

#include <functional>
#include <optional>

#include "job/spec/job.h"
#include "job/spec/params.h"

namespace covey {

// Reads the job with these parameters set. Absent if that failed.
using JobReader = std::function<std::optional<Job>(const Params& set)>;

// The job with the first values of its sweep, and that sweep as it is to be run: `asked` adds to
// the file's, and `set` fixes parameters that it would vary. Throws Error past the limit on its
// size.
std::optional<Job> read_with_sweep(const JobReader& read, const Params& set, const Sweep& asked);

// Gives `take` each job of a grid, until it returns false.
void read_grid_jobs(const JobReader& read, const Params& set, const Sweep& sweep,
                    const std::function<bool(Job)>& take);

// Takes out of the job's sweep what `set` fixes, and the sweep itself if nothing is left.
void narrow_sweep(Job& job, const Params& set);

// The same in a document of Covey's format, which then has the value in its `params`. False if it
// has no such parameter.
bool set_param(Node& document, const Params::value_type& param);

// The document of a job from read_with_sweep(), which reads as that job with nothing set or asked.
Node sweep_document(const Job& job, const Params& set);

}  // namespace covey
