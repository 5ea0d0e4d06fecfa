#pragma once

// One user's jobs as squeue lists them. All of that user's deputies on this machine share the list,
// so the controller is asked once in an interval, however many jobs there are.

#include "targets/slurm/client.h"

namespace covey {

// The machine's time of day. Unlike now(), it is the same for all processes.
Instant shared_now();

struct QueueView {
  Instant asked;
  std::vector<QueueEntry> jobs;
  std::string problem;  // Why there is no list.
};

// Asks Slurm only if the last list is older than `interval`.
QueueView look_at_queue(const SlurmClient& client, Duration interval);

}  // namespace covey
