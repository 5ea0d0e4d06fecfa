#pragma once

// An agent on another machine, behind a gate.

#include "runtime/link/agent_link.h"
#include "runtime/link/wire.h"
#include "system/os/mailbox.h"

namespace covey {

struct RemoteAgent {
  std::string name;  // Of its replica, and unique on that machine.
  Duration hold_time = kRemoteHoldTime;
  std::string awaited_host;  // It answers only once this name resolves there.
};

AgentDialer dialer_through_gate(EventLoop& loop, const Mailbox& mailbox, Dial dial,
                                RemoteAgent agent);

// The gate's side, in a process of its own. It starts the agent and waits for it, or hands the
// connection to the one that is there. Returns kExitUnavailable if no supervisor came back.
int serve_agent(Fd visitor, const Json& request);

}  // namespace covey
