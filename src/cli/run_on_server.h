#pragma once

#include "cli/job_input.h"

namespace covey {

// `covey run` for a pipeline, or a job that waits for others: it is submitted and followed, and
// Ctrl-C cancels it. Returns the exit code.
int run_on_server(const JobInput& input, bool detaches, bool json);

}  // namespace covey
