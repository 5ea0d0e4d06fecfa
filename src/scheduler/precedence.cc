#include "scheduler/precedence.h"

#include <algorithm>
#include <cmath>

#include "scheduler/preemption.h"

namespace covey::scheduling {

Duration waited(const Entry& entry, Instant now) {
  return now - entry.claim.submitted - entry.claim.served;
}

Precedence precedence_of(const Ledger& ledger, const Entry& entry, Instant now) {
  using enum Precedence::Tier;
  const Turn turn = ledger.turn_of(entry.claim);
  if (ledger.policy() == Policy::kFifo) return {.turn = turn};
  const Queue& queue = *entry.queue;
  // Rounded, so that shares which differ only by floating-point error tie.
  const double share =
      static_cast<float>(ledger.weighted_share(queue, queue.settled()) + queue.lead);
  if (is_guaranteed(entry)) return {kGuaranteed, share, turn};
  if (waited(entry, now) >= kOverdueAfter) return {kOverdue, -to_seconds(waited(entry, now)), turn};
  return {entry.has_reserved ? kReserved : kByShare, share, turn};
}

void update_leads(Ledger& ledger, const Entry& started) {
  started.queue->most_lead = ledger.weighted_share(*started.queue, started.total);
  const auto is_busy = [](const Queue& queue) { return !queue.line.fronts().empty(); };
  double smallest = INFINITY;
  for (auto& [name, queue] : ledger.queues()) {
    queue.lead += ledger.weighted_share(queue, queue.settled());
    if (is_busy(queue)) smallest = std::min(smallest, queue.lead);
  }
  for (auto& [name, queue] : ledger.queues()) {
    queue.lead = is_busy(queue) ? std::min(queue.lead - smallest, queue.most_lead) : 0;
  }
}

}  // namespace covey::scheduling
