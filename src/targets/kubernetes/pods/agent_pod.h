#pragma once

// Putting Covey's agent into a pod whose image does not have it.

#include <string>

#include "base/json_fwd.h"
#include "job/frameworks/plan.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/host/static_programs.h"

namespace covey {

// Makes the pod's first container run the program with `words`, from an emptyDir. It comes from
// `agent_image`, which has `covey` on its PATH, or without one the container waits for an upload.
void start_with(Json& pod, StaticProgram program, const Strings& words,
                const std::string& agent_image);

// The command that takes the program on its input, in a container that waits for it. It prints the
// machine's architecture first, and takes nothing unless that is `architecture`.
Strings upload_command(size_t size, const std::string& architecture);

// What the agent is to run. The spec's own variables are left to the container's `env`, and its
// other containers to the kubelet. The processes start where the container does.
LaunchReplica order_for_pod(const Role& role, int replica, int attempt, const ReplicaPlan& plan);

// Has the agent mask every Secret that the pod's first container is given.
void mask_pod_secrets(Json& pod, LaunchReplica& order);

// For a pod that has no supervisor. The container prints its processes' output with labels, and
// exits with the code of the first failure.
void run_alone_under_agent(Json& pod, LaunchReplica order, const std::string& agent_image);

}  // namespace covey
