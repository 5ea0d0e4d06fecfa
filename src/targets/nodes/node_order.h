#pragma once

// A job as it travels to the machine that will supervise it.

#include "base/json_fwd.h"
#include "targets/host/host_job.h"

namespace covey {

struct NodeOrder {
  Job job;
  std::string id;
  JobDir dir;  // Has its `code`.
  std::string output;
  RunOptions options;
};

// It has no secret.
Json public_part_of(const NodeOrder& order);
// Its `values` are all that is to be masked.
Json secret_part_of(const NodeOrder& order, const Secrets& secrets);
// Without a secret part, secrets are read where the job runs.
NodeOrder read_node_order(const Json& public_part, const Json& secret_part);

}  // namespace covey
