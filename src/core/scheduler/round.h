#pragma once

// One call of schedule().

#include "core/scheduler/resource_table.h"

namespace covey::scheduling {

struct RoundResult {
  std::vector<Decision> decisions;
  std::optional<Instant> deadline;
};

// Records its decisions in the resource table.
RoundResult decide_round(ResourceTable& resources, Instant now);

}  // namespace covey::scheduling
