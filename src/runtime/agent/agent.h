#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "runtime/agent/uplink.h"
#include "system/os/fd.h"

namespace covey {

struct AgentTerms {
  Uplink::Terms link;
  // Where later supervisors find it: they connect, or on another machine a gate hands their
  // connection over. Its name belongs to the replica, so that no second agent runs it. May be
  // empty.
  Fd listener;
  int owner = -1;          // Once this has closed, no later supervisor will come.
  bool has_input = false;  // A process that asks for it gets this process's standard input.
};

// Forks the agent of one replica. It starts what the supervisor orders, carries the output, and
// exits only when every descendant is gone: with kExitUnavailable if no supervisor came back.
pid_t fork_agent_process(const std::string& name, Fd supervisor, AgentTerms terms);

// Runs a launch order's `cleanup`, if it has one.
void remove_containers(const Strings& cleanup);

}  // namespace covey
