#pragma once

// How far a job has come, in the terms from which every kind's `status` is written.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "core/lifecycle/failure.h"

namespace covey {

class PodGang;
class PodTable;
struct Blueprint;
struct RunPolicy;

struct RoleProgress {
  std::string type;  // As the object spells it.
  std::string selector;
  int replicas = 0;
  int pending = 0;
  int running = 0;
  int succeeded = 0;
  int failed = 0;
  int terminating = 0;
};

struct Progress {
  enum class Status : uint8_t {
    kCreated,
    kRunning,
    kRestarting,
    kSuspended,
    kSucceeded,
    kFailed,
    kInvalid,
    kTerminated,
    kAborted,
  };

  Status stage = Status::kCreated;
  std::string reason;
  Cause cause = Cause::kNone;
  std::optional<Instant> started;
  int retries = 0;
  int min_available = 0;
  std::vector<RoleProgress> roles;

  bool has_ended() const { return stage >= Status::kSucceeded; }
};

Progress progress_of(const Blueprint& blueprint, const RunPolicy& policy, const PodGang& gang,
                     const PodTable& pods);

}  // namespace covey
