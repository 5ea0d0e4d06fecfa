#pragma once

// Runs a replica's processes in their images, through podman or docker. Each process is a container
// on the host's network, so ranks meet at the same loopback addresses as without.

#include <optional>
#include <string>

#include "frameworks/plan.h"
#include "os/view.h"
#include "protocol/agent_messages.h"
#include "targets/local/local_site.h"

namespace covey {

// $COVEY_CONTAINER_ENGINE, or else podman or docker, as a path.
std::optional<std::string> find_container_engine();

// Rewrites the orders of `launch`, which stand for the plan's processes one for one.
void run_in_containers(const LocalJob& job, const Site& site, const ReplicaPlan& plan,
                       const View& view, LaunchReplica& launch);

}  // namespace covey
