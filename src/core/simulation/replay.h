#pragma once

// Runs a trace through the scheduler, on a clock that jumps from one event to the next.

#include <vector>

#include "core/scheduler/scheduler.h"
#include "core/simulation/trace.h"

namespace covey {

// The work that a preempted job has to do again.
inline constexpr Duration kPreemptionCost = std::chrono::minutes(10);

struct SimulatedCluster {
  int nodes = 0;
  int gpus_per_node = 0;
  Policy policy = Policy::kFair;
  bool resumable = true;  // Of every job. A trace does not say.
};

struct ReplayedJob {
  Duration waited{};  // Before its first start, and after each preemption.
  Instant ended;
  int preemptions = 0;
};

// One result for each job of the trace. Throws Error if a job is too large for the cluster.
std::vector<ReplayedJob> replay(const Trace& trace, const SimulatedCluster& cluster);

}  // namespace covey
