#pragma once

// A supervisor as a process: its journal, logs, clients and signals.

#include <functional>
#include "core/lifecycle/lifecycle.h"
#include "runtime/journal/journal.h"
#include "runtime/logs/log_repair.h"
#include "runtime/supervisor/target.h"
#include "system/os/event_loop.h"
#include "system/os/process.h"

namespace covey {

using TargetFactory = std::function<std::unique_ptr<Target>(EventLoop&, TargetListener&)>;
using Troubles = std::vector<WindUpFailed>;

struct Supervision {
  JobDir dir;
  Lifecycle lifecycle;
  Journal journal;
  Fd listener;  // For `attach`, `wait` and `cancel`. May be empty.
  Fd lifeline;  // A client whose going away cancels the job. May be empty.
  // It closes with that client, which alone would replace this supervisor. May be -1.
  int owner = -1;
  TargetFactory make_target;  // May throw Error, which fails the job.
  // Slow work that comes before that. It is done in a fork, so that the job can be cancelled
  // meanwhile. May be empty, and may throw Error.
  std::function<void()> prepare;
  std::vector<int> needed_to_prepare;
  // Comes before the job's end, or its pause, is told. May be empty.
  std::function<Troubles(const State&)> wind_up;
  // After each event. May be empty.
  std::function<void(const State&)> on_change;
  Instant last_event;  // In the journal, for a deputy that carries on from it.
  // What earlier supervisors stored in other logs than these.
  StreamSizes stored_elsewhere;

  // Carries on from the journal, whose last writer has died.
  void take_over(const std::function<void(const JobDir&)>& repair = repair_logs);
  // Whether replicas may be running.
  bool is_under_way() const { return !is_parked(lifecycle.state().phase); }
};

inline const WindUpFailed kOutcomeNotSaved{"this outcome could not be written to the disk"};

// Turns this process into a job's supervisor, and returns when the job has ended or is parked.
void supervise(Supervision supervision);

// Calls `run`, which starts a supervisor and waits for it, again whenever that one has crashed.
ExitStatus keep_supervised(const std::function<ExitStatus(bool is_replacement)>& run);

}  // namespace covey
