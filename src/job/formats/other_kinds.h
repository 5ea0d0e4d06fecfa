#pragma once

// What to say of the documents that Covey has no use for.

#include <vector>

#include "job/spec/diagnostics.h"
#include "job/spec/node.h"

namespace covey {

// In a file without a job, a known workload is named for what it is, with what to do instead.
void report_other_kinds(const std::vector<const Node*>& documents, bool has_job,
                        Diagnostics& diagnostics);

}  // namespace covey
