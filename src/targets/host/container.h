#pragma once

// Runs a replica's processes in their images, through podman or docker. Each process is a container
// on the host's network, so ranks meet at the same loopback addresses as without.

#include <optional>
#include <string>

#include "job/frameworks/plan.h"
#include "runtime/protocol/agent_messages.h"
#include "system/os/view.h"
#include "targets/host/host_job.h"

namespace covey {

// $COVEY_CONTAINER_ENGINE, or else podman or docker, as a path.
std::optional<std::string> find_container_engine();

// Rewrites the orders of `launch`, which stand for the plan's processes one for one.
void run_in_containers(const HostJob& job, const Site& site, const ReplicaPlan& plan,
                       const View& view, LaunchReplica& launch);

}  // namespace covey
