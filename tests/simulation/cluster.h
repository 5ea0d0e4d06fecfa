#pragma once

// The real Supervisor, AgentTable, AgentLink and Uplink, with fake processes, connections and time.
//
// The promises: no run starts twice or beside another of its replica, no output is doubled or out
// of order, a success is real, and nothing is left. Unless an agent died or was left alone for its
// whole hold time, no output is lost either, and the job ends as it would have without faults.

#include <string>
#include "core/lifecycle/phase.h"

namespace covey::testing {

struct SimulatedRun {
  std::string violation;  // Empty if every promise was kept.
  Phase outcome = Phase::kQueued;
  bool was_harmed = false;  // A fault may rightly have changed its outcome.
  int takeovers = 0;
  double supervisor_seconds = 0;
};

// A job and its faults, all chosen by the seed.
SimulatedRun simulate_faults(int seed);
// One replica on each node, which prints and fails once, under a supervisor that is replaced once.
SimulatedRun simulate_size(int nodes);

}  // namespace covey::testing
