#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "system/os/fd.h"

namespace covey {

// Forks the agent of one replica, and returns its id and the connection to it. It starts what the
// supervisor orders, carries the output, and exits only when every descendant is gone. If the
// supervisor goes away, it kills them. A process that asks for input gets this process's standard
// input, if that is among `kept`.
std::pair<pid_t, Fd> fork_agent_process(const std::string& name, std::vector<int> kept = {});

// Runs a launch order's `cleanup`, if it has one.
void remove_containers(const Strings& cleanup);

}  // namespace covey
