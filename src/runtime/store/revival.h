#pragma once

#include "runtime/job_dir.h"

namespace covey {

// The descriptors with which a supervisor or a deputy is started.
inline constexpr int kJournalFd = 4;
inline constexpr int kListenerFd = 5;

// Starts a deputy for a job on a cluster that has none, and gives it a moment to catch up.
void revive_deputy(const JobDir& dir);

}  // namespace covey
