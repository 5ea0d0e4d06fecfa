#pragma once

// The real Workflow and its encoding, under a server that dies at any moment and hears some news
// twice or late, with fake jobs and time.
//
// The promises: no step, trial or scheduled run is lost, doubled or started before its time, no
// limit on those that run at once is passed, the best trial is never stopped, and the outcome is
// right.

#include "simulation/cluster.h"

namespace covey::testing {

// A pipeline, a search or a schedule, and its faults, all chosen by the seed. `takeovers` counts
// the server's deaths.
SimulatedRun simulate_workflow(int seed);

}  // namespace covey::testing
