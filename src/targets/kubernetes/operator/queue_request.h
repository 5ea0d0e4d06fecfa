#pragma once

// What a job asks of its Volcano queue, and what it is given.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/enum_names.h"
#include "base/time.h"
#include "targets/kubernetes/operator/quantities.h"

namespace covey {

// A PodGroup's. Unknown is Volcano's word for a gang of which only a part can run.
enum class GroupPhase : uint8_t { kPending, kInqueue, kRunning, kUnknown };
constexpr auto names_of(GroupPhase) {
  return enum_names("Pending", "Inqueue", "Running", "Unknown");
}

struct QueueRequest {
  std::string queue;  // Empty: the job neither holds nor wants anything.
  std::string owner;
  std::string priority_class;
  Instant submitted;
  Quantities held;  // By the pods that it has.
  Quantities gang;  // For the pods that it cannot do without, whether it has them or not.
  std::vector<std::pair<Quantities, int>> rest;  // For each of so many other pods.
  GroupPhase phase = GroupPhase::kPending;

  bool operator==(const QueueRequest&) const = default;
};

struct QueueGrant {
  Quantities allowance;     // For all of the job's pods together.
  std::string delay;        // Why that does not cover its gang.
  bool is_partial = false;  // It covers its gang, and not all of its other pods.

  bool operator==(const QueueGrant&) const = default;
};

}  // namespace covey
