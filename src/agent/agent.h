#pragma once

#include "os/fd.h"

namespace covey {

// Turns this process into the agent of one replica: it starts what the supervisor orders, carries
// the output, and returns only when every descendant is gone. If the supervisor goes away, it kills
// them. A process that asks for input gets this process's standard input.
int run_agent(Fd supervisor);

}  // namespace covey
