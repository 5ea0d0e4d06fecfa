#pragma once

// From a job as it was read to one that the Slurm target can start. The login node takes these
// steps to check it, and the allocation takes them again.

#include <string>

#include "base/json_fwd.h"
#include "runtime/job_dir.h"
#include "targets/nodes/node_site.h"
#include "targets/slurm/options.h"

namespace covey {

struct SlurmNodeJob : NodeJob {
  SlurmOptions options;
};

struct NodeOrder {
  Job job;
  std::string id;
  JobDir dir;  // Has its `code`.
  std::string output;
  RunOptions options;
};

// Without `surveys`, nothing of this machine is looked at, and no secret is read.
SlurmNodeJob settle_node_job(const NodeOrder& order, bool surveys, Diagnostics& diagnostics);

// For the batch script, on one line, and with no secret.
std::string public_part_of(const NodeOrder& order);
// For the spool. Its `values` are all that is to be masked.
std::string secret_part_of(const NodeOrder& order, const SlurmNodeJob& job);
// Without a secret part, secrets are read where the job runs.
NodeOrder read_node_order(const Json& public_part, const Json& secret_part);

}  // namespace covey
