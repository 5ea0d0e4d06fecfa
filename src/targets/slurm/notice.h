#pragma once

// Slurm sends the same signal whatever its reason for ending a job's processes. This asks it which.

#include <cstdint>
#include <string>

#include "core/lifecycle/events.h"
#include "targets/slurm/client.h"

namespace covey {

struct Notice {
  enum class Kind : uint8_t {
    kNone,  // The job still has its allocation.
    kCancelled,
    kTimeLimit,
    kPreempted,
    kRequeued,
    kNodeFailed,
    kUnknown,  // The controller does not answer.
  };
  Kind kind = Kind::kNone;
  bool is_running = false;   // Its processes have only been warned.
  bool is_requeued = false;  // Slurm will run the script again by itself.
  Strings failed_nodes;

  std::string text(const std::string& job) const;
  // For a job that ends of it.
  Cause cause() const;
  // For one that waits in the queue again.
  SuspendRequested pause(const std::string& job) const;
};

// `nodes` are the job's, and `restarts` is how often it had been requeued when it got them.
Notice ask_for_notice(const SlurmClient& client, const std::string& job, const Strings& nodes,
                      int restarts);

// That number, for the job that this process is in.
int own_restart_count();

}  // namespace covey
