#pragma once

#include "targets/nodes/node_site.h"
#include "targets/remote/roster.h"
#include "targets/ssh/options.h"

namespace covey {

// Signs in, surveys and checks, as far down the list as the job needs. Those that fail get a
// problem. Hosts that `roster` has already are only surveyed again. Returns remarks.
Strings check_hosts(Roster& roster, const SshOptions& options, const Job& job, SurveyRequest survey,
                    int64_t code_bytes, Attendant& attendant);

// Where the replicas would go, among those of `roster` that have no problem. Throws Error if they
// do not fit, or PassingError if they would once other runs have ended.
NodeLayout place_on_hosts(const Roster& roster, const Job& job);

// Moves to `others` all but the hosts that get replicas, and a few spares for a job that can use
// them. Throws as above, and also if the job cannot do without a host that has a problem.
struct HostChoice {
  NodeLayout layout;
  std::vector<int> gpus;  // By host.
  size_t head = 0;
};
HostChoice choose_hosts(Roster& roster, Roster& others, const Job& job);

}  // namespace covey
