#pragma once

#include <functional>
#include <memory>

#include "runtime/store/journal.h"
#include "runtime/supervisor/target.h"
#include "system/os/event_loop.h"

namespace covey {

using TargetFactory = std::function<std::unique_ptr<Target>(EventLoop&, TargetListener&)>;

struct Supervision {
  JobDir dir;
  Lifecycle lifecycle;
  Journal journal;
  Fd listener;                // For `attach`, `wait` and `cancel`. May be empty.
  Fd lifeline;                // A client whose going away cancels the job. May be empty.
  TargetFactory make_target;  // May throw Error, which fails the job.
  // Slow work that comes before that. It is done in a fork, so that the job can be cancelled
  // meanwhile. May be empty, and may throw Error.
  std::function<void()> prepare;
  std::vector<int> needed_to_prepare;
  // Comes before the job's end is told. It may add to the verdict, and may be empty.
  std::function<void(State&)> wind_up;
};

inline constexpr const char* kOutcomeNotSaved = "this outcome could not be written to the disk";

// For what goes wrong after a job's processes have ended. `spoils` turns a success into a failure.
void add_to_verdict(State& state, const std::string& problem, bool spoils);

// Turns this process into a job's supervisor, and returns when the job has ended or is parked.
void supervise(Supervision supervision);

}  // namespace covey
