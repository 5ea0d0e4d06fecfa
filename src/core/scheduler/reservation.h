#pragma once

// What is kept for the blocked head of the line, and what other jobs may use meanwhile.

#include "core/scheduler/resource_table.h"

namespace covey::scheduling {

class Reservation {
 public:
  Reservation(const ResourceTable& resources, const Entry& head, Instant now);

  // A placement for `entry` within `available` that cannot delay the head.
  std::optional<Placement> backfill(const Entry& entry, const Room& available, Instant now) const;

 private:
  // What the head will not need, whichever running jobs end first.
  Room spare_;
  const Queue* queue_;
  Amount spare_under_ceiling_;
  // The head cannot start before this, unless a job ends short of its time limit.
  Instant not_before_;
};

}  // namespace covey::scheduling
