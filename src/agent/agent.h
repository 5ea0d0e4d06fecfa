#pragma once

#include "base/text.h"
#include "os/fd.h"

namespace covey {

// Turns this process into the agent of one replica: it starts what the supervisor orders, carries
// the output, and returns only when every descendant is gone. If the supervisor goes away, it kills
// them. A process that asks for input gets this process's standard input.
int run_agent(Fd supervisor);

// Runs a launch order's `cleanup`, if it has one.
void remove_containers(const Strings& cleanup);

}  // namespace covey
