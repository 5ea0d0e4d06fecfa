#pragma once

// What Slurm adds to what is run on a node.

#include "job/frameworks/plan.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/slurm/node_job.h"

namespace covey {

// The srun command that runs `argv` as the one task of a step with all that the job has of a node.
Strings step_command(const NodeJob& job, const SlurmOptions& options, const NodeLayout& layout,
                     size_t node, bool is_heterogeneous, const std::string& files,
                     const Strings& words);

// Gives a replica's processes Slurm's variables for their ranks, and puts them in their images.
void fit_to_slurm(const NodeJob& job, const NodeSite& site, const ReplicaRun& run,
                  const ReplicaPlan& plan, std::vector<Mount> mounts, LaunchReplica& launch);

}  // namespace covey
