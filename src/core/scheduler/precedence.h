#pragma once

// The order in which waiting jobs are considered. The least goes first.

#include "core/scheduler/resource_table.h"

namespace covey::scheduling {

// Among the jobs of one owner in one queue.
struct Standing {
  int64_t minus_priority = 0;
  bool yields = false;  // A long runner lets others by until it is overdue.
  Turn turn;

  auto operator<=>(const Standing&) const = default;
};

// Among the first jobs of a queue's owners. A long wait counts for nothing here, or a user's
// backlog would in time go ahead of everybody else.
struct OwnerOrder {
  enum class Tier : uint8_t { kReserved, kByShare, kYielding };

  int64_t minus_priority = 0;  // 0 unless the queue lets it count against other owners.
  Tier tier = Tier::kByShare;
  double share = 0;
  int64_t last_start = 0;  // So owners take turns even on a single GPU.
  Instant submitted;
  Ticket ticket = 0;

  auto operator<=>(const OwnerOrder&) const = default;
};

// Among the first jobs of all queues.
struct Precedence {
  enum class Tier : uint8_t { kGuaranteed, kOverdue, kReserved, kByShare, kYielding };

  Tier tier = Tier::kByShare;
  double score = 0;  // The queue's share, or if the job is overdue, minus its wait.
  Turn turn;

  auto operator<=>(const Precedence&) const = default;
};

Standing standing_of(const ResourceTable& resources, const Entry& entry, Instant now);
OwnerOrder owner_order_of(const ResourceTable& resources, const Entry& entry, Instant now);
Precedence precedence_of(const ResourceTable& resources, const Entry& entry, Instant now);

// Call after each start. Shares alone cannot split one or two slots three to one, so queues also
// remember which of them has been ahead.
void update_leads(ResourceTable& resources, const Entry& started);

}  // namespace covey::scheduling
