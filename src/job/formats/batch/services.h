#pragma once

#include <set>
#include <vector>

#include "job/spec/diagnostics.h"
#include "job/spec/job.h"

namespace covey {

// Gives the job those of the file's Services that lead to its pods, and returns them.
std::set<const Node*> adopt_services(const std::vector<const Node*>& services, Job& job,
                                     Diagnostics& diagnostics);

}  // namespace covey
