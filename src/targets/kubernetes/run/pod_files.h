#pragma once

// Where pods have the files that a FileExchange moves.

#include "runtime/link/file_exchange.h"

namespace covey {

struct Job;

// Where a supervisor's pod has them.
inline constexpr const char* kSupervisorOutput = "/covey/job/output";
inline constexpr const char* kSupervisorWorkdir = "/covey/job/workdir";

// That of a replica's pod.
FarDirectory pod_workdir(const Job& job);

}  // namespace covey
