#pragma once

// The commands of /covey/agent.

#include <string>

#include "base/text.h"

namespace covey {

// Moves the job's key from the environment, which the job's processes inherit, to a file.
std::string take_job_key();

// The `main` of a static program for pods. `supervise` may be null.
int run_pod_program(Strings words, int (*supervise)());

}  // namespace covey
