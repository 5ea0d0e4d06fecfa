#pragma once

// A gate is how a job's other machines reach one of its pods or nodes: a TCP port that speaks TLS
// under the job's key. Each visitor gets a process of its own, and asks for an agent, a
// file or a shell command.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/time.h"
#include "system/os/fd.h"

namespace covey {

struct GateTerms {
  std::string key;
  // With no visitor for this long, it ends.
  std::optional<Duration> patience;
  // It ends when a byte comes here. If this only closes, it ends once it has no visitor, so that
  // its
  // agents can wait for another supervisor. May be empty.
  Fd lifeline;
  // For requests of other types. May be empty. Returning kExitUnavailable ends the gate.
  std::function<int(const Fd& visitor, const Json& request)> serve_other;
};

// Also ends after SIGTERM once its visitors have, and when an agent has given up its replica.
// Nothing that it started is left then.
int keep_gate(std::vector<Fd> listeners, GateTerms terms);

}  // namespace covey
