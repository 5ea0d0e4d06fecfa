#pragma once

#include "cli/job_input.h"

namespace covey {

// Prints a pipeline's graph, or what is wrong with its steps. Returns the exit code.
int plan_pipeline(const JobInput& input, Job pipeline, bool json);

// Lines about its schedule, sweep and `after`, for the top of a plan.
std::string describe_workflow_of(const Job& job);

}  // namespace covey
