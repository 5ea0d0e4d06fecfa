#pragma once

// What Slurm adds to what is run on a node.

#include "job/frameworks/plan.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/slurm/node_job.h"

namespace covey {

// What a step asks for to have all of the job's share of a node, but for its GPUs. Nodes can share
// a step if they agree in this and in their number of GPUs.
Strings step_options(const NodeJob& job, const SlurmOptions& options, const NodeLayout& layout,
                     size_t node, bool is_heterogeneous, const std::string& files);

// The srun command that runs `words` as one task on each of the nodes. A task outlives the others.
Strings step_command(const NodeLayout& layout, const std::vector<size_t>& nodes,
                     const Strings& options, const Strings& words);

// Gives a replica's processes Slurm's variables for their ranks, and puts them in their images.
void fit_to_slurm(const NodeJob& job, const NodeSite& site, const ReplicaRun& run,
                  const ReplicaPlan& plan, std::vector<Mount> mounts, LaunchReplica& launch);

}  // namespace covey
