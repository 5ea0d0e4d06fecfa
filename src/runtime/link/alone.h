#pragma once

#include "runtime/protocol/agent_messages.h"

namespace covey {

// Runs a replica with no supervisor, for a pod that something else watches. Its output is this
// process's, with labels. Returns the exit code of the first failure, or 0.
int run_replica_alone(const LaunchReplica& launch);

}  // namespace covey
