#pragma once

// Whether a file's time falls into a job's.

#include <chrono>

#include "base/time.h"
#include "runtime/store/record.h"
#include "runtime/store/store.h"

namespace covey {

// For a job that has started.
inline TimeSpan running_time_of(const JobView& job) {
  return {job.state.started.value(), job.state.ended.value_or(Instant::max())};
}

// `skew` allows for a file server's own clock.
inline bool is_during(const TimeSpan& span, Instant file_time, Duration skew = {}) {
  // A file's time is that of the kernel's last tick.
  constexpr Duration kTick = std::chrono::milliseconds(10);
  return span.started - kTick - skew <= file_time && file_time - skew <= span.ended;
}

}  // namespace covey
