#pragma once

#include <functional>
#include <memory>

#include "os/event_loop.h"
#include "store/journal.h"
#include "targets/target.h"

namespace covey {

using TargetFactory = std::function<std::unique_ptr<Target>(EventLoop&, TargetListener&)>;

struct Supervision {
  JobDir dir;
  Charter charter;
  Journal journal;
  Fd listener;  // For `attach`, `wait` and `cancel`. May be empty.
  Fd lifeline;  // A client whose going away cancels the job. May be empty.
  TargetFactory make_target;
};

// Turns this process into a job's supervisor, and returns when the job has ended.
void supervise(Supervision supervision);

}  // namespace covey
