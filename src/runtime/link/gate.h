#pragma once

// A gate is how a job's other machines reach one of its pods or nodes: a TCP port that speaks TLS
// under the job's key. Each visitor gets a process of its own, and asks for a tether to an agent, a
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
  // It ends when this closes. May be empty.
  Fd lifeline;
  // For requests of other types. May be empty.
  std::function<void(const Fd& visitor, const Json& request)> serve_other;
};

// Also ends after SIGTERM once its visitors have, and when a tether has lost its supervisor.
// Nothing that it started is left then.
int keep_gate(std::vector<Fd> listeners, GateTerms terms);

}  // namespace covey
