#include "core/scheduler/precedence.h"

#include <algorithm>

#include "core/scheduler/preemption.h"

namespace covey::scheduling {

Standing standing_of(const ResourceTable& resources, const Entry& entry, Instant now) {
  const Turn turn = resources.turn_of(entry.claim);
  const bool yields = resources.policy() == Policy::kFair && is_long_runner(entry.claim) &&
                      entry.waited(now) < kOverdueAfter;
  return {turn.minus_priority, yields, turn};
}

OwnerOrder owner_order_of(const ResourceTable& resources, const Entry& entry, Instant now) {
  using enum OwnerOrder::Tier;
  const Standing standing = standing_of(resources, entry, now);
  OwnerOrder order{.tier = entry.has_reserved ? kReserved : kByShare,
                   .share = dominant_share(entry.owner->held, resources.capacity()),
                   .last_start = entry.owner->last_start,
                   .submitted = standing.turn.submitted,
                   .ticket = standing.turn.ticket};
  if (standing.yields) order.tier = kYielding;
  if (entry.queue->terms.priority_scope == PriorityScope::kAll)
    order.minus_priority = standing.minus_priority;
  return order;
}

Precedence precedence_of(const ResourceTable& resources, const Entry& entry, Instant now) {
  using enum Precedence::Tier;
  const Turn turn = resources.turn_of(entry.claim);
  if (resources.policy() == Policy::kFifo) return {.turn = turn};
  const Queue& queue = *entry.queue;
  // Rounded, so that shares which differ only by floating-point error tie.
  const double share =
      static_cast<float>(resources.weighted_share(queue, queue.settled()) + queue.lead);
  if (is_guaranteed(entry)) return {kGuaranteed, share, turn};
  if (entry.waited(now) >= kOverdueAfter) return {kOverdue, -to_seconds(entry.waited(now)), turn};
  if (is_long_runner(entry.claim)) return {kYielding, share, turn};
  return {entry.has_reserved ? kReserved : kByShare, share, turn};
}

void update_leads(ResourceTable& resources, const Entry& started) {
  // The memory is short, so that a queue cannot save up while something else holds it back.
  constexpr double kJobsRemembered = 4;
  Queue& latest = *started.queue;
  latest.last_job_share = resources.weighted_share(latest, started.total);
  const double origin = latest.lead + resources.weighted_share(latest, latest.settled());
  for (auto& [name, queue] : resources.queues()) {
    const double lead = queue.lead + resources.weighted_share(queue, queue.settled()) - origin;
    const double bound = kJobsRemembered * std::max(queue.last_job_share, latest.last_job_share);
    queue.lead = queue.has_fronts() ? std::clamp(lead, -bound, bound) : 0;
  }
}

}  // namespace covey::scheduling
