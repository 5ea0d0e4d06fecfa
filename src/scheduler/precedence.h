#pragma once

// The order in which waiting jobs are considered.

#include "scheduler/ledger.h"

namespace covey::scheduling {

// How many lanes of each queue a round looks at. It keeps the cost of a round flat.
inline constexpr int kLanesInView = 32;

// After this a job goes ahead of queues with a smaller share.
inline constexpr Duration kOverdueAfter = std::chrono::hours(24);

// After this, later jobs of its queue leave room under the ceiling for a job that it holds.
inline constexpr Duration kCeilingPatience = std::chrono::hours(1);

// Where the first job of a queue stands among those of other queues. The least goes first.
struct Precedence {
  enum class Tier : uint8_t { kGuaranteed, kOverdue, kReserved, kByShare };

  Tier tier = Tier::kByShare;
  double share = 0;
  Turn turn;

  auto operator<=>(const Precedence&) const = default;
};

Duration waited(const Entry& entry, Instant now);
Precedence precedence_of(const Ledger& ledger, const Entry& entry, Instant now);

// Call after each start. Shares alone cannot split one or two slots three to one, so queues also
// remember which of them has been ahead.
void update_leads(Ledger& ledger, const Entry& started);

}  // namespace covey::scheduling
