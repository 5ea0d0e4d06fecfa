#pragma once

// From a job as it was read to one that the Slurm target can start. The login node takes these
// steps to check it, and the allocation takes them again.

#include <string>

#include "targets/nodes/node_order.h"
#include "targets/nodes/node_site.h"
#include "targets/slurm/options.h"

namespace covey {

struct SlurmNodeJob : NodeJob {
  SlurmOptions options;
};

// Without `surveys`, nothing of this machine is looked at, and no secret is read.
SlurmNodeJob settle_node_job(const NodeOrder& order, bool surveys, Diagnostics& diagnostics);

}  // namespace covey
