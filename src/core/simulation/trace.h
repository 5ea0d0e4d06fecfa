#pragma once

// A record of jobs that a cluster once ran, read from CSV.

#include <cstdint>
#include <string>
#include <vector>

#include "base/time.h"

namespace covey {

inline constexpr size_t kMaxTraceBytes = size_t{256} << 20;

struct TraceJob {
  Instant submitted;
  Duration length{};
  int64_t gpus = 0;
  int priority = 0;
  int queue = 0;  // Among the trace's queues.
  int line = 0;
};

struct Trace {
  std::string name;                 // Of the file, for messages.
  std::vector<std::string> queues;  // Sorted.
  std::vector<TraceJob> jobs;       // In order of submission. There is at least one.
};

// `bytes` may be compressed with gzip. Throws Error, with the name and the line in the message.
Trace read_trace(const std::string& name, std::string bytes);

}  // namespace covey
