#pragma once

// From a replica's plan to its agent's order, where the agent sees the supervisor's files.

#include "core/lifecycle/events.h"
#include "job/frameworks/plan.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/host/host_job.h"

namespace covey {

// Throws Error.
void write_planned_files(const PlannedFiles& files, const std::string& directory);

// For a replica that never got as far as its agent.
ReplicaFailed start_failure(const Job& job, const ReplicaRun& run, std::string host,
                            std::string problem);

// Without their images, there is no knowing what processes with no command would run.
void drop_entry_points(ReplicaPlan& plan);

// Its processes stand for the plan's, one for one.
LaunchReplica launch_order(const HostJob& job, const Site& site, const ReplicaRun& run,
                           const ReplicaPlan& plan);

// Has the agent enter the view before it starts anything.
void enter_on_host(View view, LaunchReplica& launch);

}  // namespace covey
