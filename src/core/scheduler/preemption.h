#pragma once

// Which running jobs are to be stopped so that a waiting one can start.

#include "core/scheduler/resource_table.h"

namespace covey::scheduling {

struct Victim {
  Entry* entry = nullptr;
  std::string reason;
};

struct Eviction {
  std::vector<Victim> victims;  // None, if jobs that are already leaving make enough room.
  Placement placement;
};

// Whether the queue's guarantee covers this job on top of what the queue holds.
bool is_guaranteed(const Entry& entry);

// Empty unless stopping the victims is allowed and lets `entry` start.
std::optional<Eviction> plan_eviction(const ResourceTable& resources, const Entry& entry);

// When the job may be stopped for having run long, if ever.
std::optional<Instant> end_of_slice(const Entry& running);

// Like plan_eviction, among the jobs whose slice is over.
std::optional<Eviction> plan_slicing(const ResourceTable& resources, const Entry& entry,
                                     Instant now);

}  // namespace covey::scheduling
