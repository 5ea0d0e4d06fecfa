#pragma once

// The figures of a replay.

#include <map>
#include <string>
#include <vector>

#include "core/simulation/replay.h"

namespace covey {

struct WaitFigures {
  int64_t jobs = 0;
  Duration mean{};
  Duration median{};
  Duration p99{};
  Duration longest{};
  int64_t preemptions = 0;
  int64_t preempted_jobs = 0;
  // Their work as a fraction of all GPU time in the makespan. Work that is done again counts once.
  double utilisation = 0;
};

struct ReplaySummary {
  Duration makespan{};  // From the first submission to the last end.
  WaitFigures all;
  std::map<std::string, WaitFigures> by_queue;
  std::map<int64_t, WaitFigures> by_gpus;
};

ReplaySummary summarise_replay(const Trace& trace, const SimulatedCluster& cluster,
                               const std::vector<ReplayedJob>& results);

}  // namespace covey
