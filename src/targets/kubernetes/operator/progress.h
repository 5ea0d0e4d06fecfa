#pragma once

// How far a job has come, in the terms from which every kind's `status` is written.

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "core/lifecycle/failure.h"
#include "targets/kubernetes/operator/pod_table.h"
#include "targets/kubernetes/operator/queue_request.h"

namespace covey {

class PodGang;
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

  // For Volcano's jobs.
  int terminating = 0;
  bool is_ended_by_action = false;
  std::string delay;  // Why its gang has no room.
  GroupPhase group_phase = GroupPhase::kPending;

  bool has_ended() const { return stage >= Status::kSucceeded; }
};

// `leaving` are the pods that are about to be deleted.
Progress progress_of(const Blueprint& blueprint, const RunPolicy& policy, const PodGang& gang,
                     const PodTable& pods, const std::set<PodKey>& leaving);

// Its reason, short enough for a status.
std::string message_of(const Progress& progress);

// A status leaves out a count of zero.
void put_count(Json& object, const char* key, int count);

}  // namespace covey
