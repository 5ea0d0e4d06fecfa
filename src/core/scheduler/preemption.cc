#include "core/scheduler/preemption.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "base/format.h"
#include "core/scheduler/tuning.h"

namespace covey::scheduling {
namespace {

using Entries = std::vector<Entry*>;

enum class Ground : uint8_t {
  kGuarantee,  // Borrowers in other queues.
  kPriority,   // Those too if the job is guaranteed, and jobs of lower priority.
  kSliceOver,
};

bool overlap(const Amount& a, const Amount& b) { return least(a, b) != Amount{}; }

// What there would be for the claimant if some jobs were stopped.
class Trial {
 public:
  Trial(const ResourceTable& resources, const Entry& claimant, Ground ground)
      : resources_(resources),
        claimant_(claimant),
        ground_(ground),
        reclaims_(ground != Ground::kSliceOver && is_guaranteed(claimant)),
        room_(resources.free_later()) {
    contested_ = beyond(claimant.total, least(total_of(room_), headroom()));
    // There is enough of everything, but not on the right nodes.
    if (contested_ == Amount{}) contested_ = claimant.total;
  }

  // Whether `victim` may be stopped besides those that are, and frees something that is short.
  bool may_stop(const Entry& victim) const {
    if (victim.just_started || !overlap(victim.total, contested_)) return false;
    const bool outranked = outranks(victim);
    const Queue& own = *claimant_.queue;
    if (!victim.claim.resumable && (!reclaims_ || victim.queue == &own)) return false;
    if (victim.queue == &own) return outranked && ground_ != Ground::kGuarantee;
    const Amount left = held_by(*victim.queue) - victim.total;
    if (!keeps_guarantee(victim, left)) return false;
    if (reclaims_ || victim.claim.is_loan) return true;
    return outranked && resources_.weighted_share(*victim.queue, left) >=
                            resources_.weighted_share(own, held_by(own) + claimant_.total);
  }

  std::string reason_for(const Entry& victim) const {
    if (ground_ == Ground::kSliceOver) return "its time slice is over and other jobs wait";
    if (!reclaims_ || victim.queue == claimant_.queue) return "a job of higher priority";
    return format("queue {} takes back its guarantee", claimant_.claim.queue);
  }

  void stop(const Entry& victim) {
    add_to(room_, victim.placement);
    stopped_[victim.queue] += victim.total;
  }

  void spare(const Entry& victim) {
    take_from(room_, victim.placement);
    stopped_[victim.queue] -= victim.total;
  }

  std::optional<Placement> placement() const {
    if (!claimant_.total.fits_in(headroom())) return std::nullopt;
    return place(claimant_.claim.parts, room_);
  }

 private:
  bool outranks(const Entry& victim) const {
    if (victim.claim.is_loan) return true;
    const bool by_priority = share_priorities(victim, claimant_);
    if (ground_ != Ground::kSliceOver)
      return by_priority && victim.claim.priority < claimant_.claim.priority;
    if (by_priority && victim.claim.priority != claimant_.claim.priority)
      return victim.claim.priority < claimant_.claim.priority;
    // A slice does not end for the sake of an owner who has more of the queue already.
    return victim.queue != claimant_.queue ||
           dominant_share(victim.owner->held, resources_.capacity()) >=
               dominant_share(claimant_.owner->held, resources_.capacity());
  }

  Amount held_by(const Queue& queue) const {
    const auto found = stopped_.find(&queue);
    return queue.settled() - (found == stopped_.end() ? Amount{} : found->second);
  }

  Amount headroom() const { return beyond(claimant_.queue->ceiling, held_by(*claimant_.queue)); }

  // The queue keeps its guarantee of all that is contested. It also stays at its guarantee of
  // something that the victim uses, so the victim cannot come back and preempt in its turn.
  bool keeps_guarantee(const Entry& victim, const Amount& left) const {
    const Amount& guarantee = victim.queue->terms.guarantee;
    const Amount at_stake = least(guarantee, victim.total);
    const Amount lost = least(beyond(guarantee, left), at_stake);
    if (lost == Amount{}) return true;
    return !overlap(lost, contested_) && std::ranges::any_of(kDimensions, [&](auto of) {
      return at_stake.*of > 0 && lost.*of == 0;
    });
  }

  const ResourceTable& resources_;
  const Entry& claimant_;
  Ground ground_;
  bool reclaims_;
  Room room_;
  Amount contested_;
  std::map<const Queue*, Amount> stopped_;
};

// Stops candidates in order until there is room, then spares those that turn out not to matter.
std::optional<Eviction> evict_in_order(Trial trial, const Entries& candidates) {
  Entries stopped;
  for (Entry* candidate : candidates) {
    if (!trial.may_stop(*candidate)) continue;
    trial.stop(*candidate);
    stopped.push_back(candidate);
    if (trial.placement()) break;
  }
  if (!trial.placement()) return std::nullopt;
  Eviction eviction;
  std::ranges::reverse(stopped);
  for (Entry* victim : stopped) {
    trial.spare(*victim);
    if (trial.placement()) continue;
    trial.stop(*victim);
    eviction.victims.push_back({victim, trial.reason_for(*victim)});
  }
  eviction.placement = *trial.placement();
  return eviction;
}

// Loans go first, and jobs that cannot resume last. Otherwise the order stays, except that jobs
// whose priorities count against each other trade places, so that the lowest comes first.
Entries cheapest_first(Entries entries) {
  std::map<std::optional<std::string_view>, std::vector<size_t>> places;
  for (size_t index = 0; const Entry* entry : entries) {
    std::optional<std::string_view> owner;
    if (entry->queue->terms.priority_scope == PriorityScope::kOwner) owner = entry->claim.owner;
    places[owner].push_back(index++);
  }
  for (const auto& [owner, indices] : places) {
    Entries own;
    for (const size_t index : indices) own.push_back(entries[index]);
    std::ranges::stable_sort(own, {}, [](const Entry* entry) { return entry->claim.priority; });
    for (size_t i = 0; i < own.size(); ++i) entries[indices[i]] = own[i];
  }
  std::ranges::stable_sort(entries, {}, [](const Entry* entry) {
    return std::pair(!entry->claim.is_loan, !entry->claim.resumable);
  });
  return entries;
}

Entries youngest_first(Entries entries) {
  std::ranges::sort(entries, std::greater{}, [](const Entry* entry) {
    return std::pair(entry->since, entry->claim.ticket);
  });
  return entries;
}

Entries largest_first(Entries entries, const Amount& capacity) {
  std::ranges::stable_sort(entries, std::greater{}, [&](const Entry* entry) {
    return dominant_share(entry->total, capacity);
  });
  return entries;
}

// How many jobs would have to wait for their owners or, if none would, how many would be stopped.
std::pair<bool, ptrdiff_t> cost_of(const Eviction& eviction) {
  const auto suspended = std::ranges::count_if(
      eviction.victims, [](const Victim& victim) { return !victim.entry->claim.resumable; });
  return {suspended > 0, suspended > 0 ? suspended : std::ssize(eviction.victims)};
}

// The youngest of the cheapest jobs, unless fewer and larger ones will do.
std::optional<Eviction> evict_fewest(const ResourceTable& resources, const Entry& claimant,
                                     Ground ground) {
  const Trial trial(resources, claimant, ground);
  Entries candidates = youngest_first({resources.running().begin(), resources.running().end()});
  auto youngest = evict_in_order(trial, cheapest_first(candidates));
  const auto is_loan = [](const auto& victim) { return victim.entry->claim.is_loan; };
  if (youngest &&
      (youngest->victims.size() == 1 || std::ranges::all_of(youngest->victims, is_loan)))
    return youngest;
  auto largest = evict_in_order(
      trial, cheapest_first(largest_first(std::move(candidates), resources.capacity())));
  if (largest && (!youngest || cost_of(*largest) < cost_of(*youngest))) return largest;
  return youngest;
}

}  // namespace

bool is_guaranteed(const Entry& entry) {
  const Amount& guarantee = entry.queue->terms.guarantee;
  if (!overlap(entry.total, guarantee)) return false;
  // A guarantee of GPUs brings the CPUs and memory to use them, but not the other way round.
  if (entry.total.gpus > 0 && guarantee.gpus == 0) return false;
  const Amount over = beyond(entry.queue->settled() + entry.total, guarantee);
  return !overlap(least(over, entry.total), guarantee);
}

std::optional<Eviction> plan_eviction(const ResourceTable& resources, const Entry& entry) {
  if (resources.has_victims()) {
    auto placement = Trial(resources, entry, Ground::kPriority).placement();
    if (placement) return Eviction{{}, std::move(*placement)};
  }
  if (is_guaranteed(entry)) {
    if (auto eviction = evict_fewest(resources, entry, Ground::kGuarantee)) return eviction;
  }
  const auto& running = resources.running();
  if (running.empty() || (*running.begin())->claim.priority >= entry.claim.priority) return {};
  return evict_fewest(resources, entry, Ground::kPriority);
}

std::optional<Instant> end_of_slice(const Entry& running) {
  if (!running.claim.resumable || running.claim.time_limit || !running.queue->terms.time_slicing)
    return std::nullopt;
  if (running.waited(running.since) >= kOverdueAfter) return std::nullopt;
  return running.since + kSlice;
}

std::optional<Eviction> plan_slicing(const ResourceTable& resources, const Entry& entry,
                                     Instant now) {
  Entries candidates;
  for (Entry* running : resources.running()) {
    if (const auto end = end_of_slice(*running); end && *end <= now) candidates.push_back(running);
  }
  // One large job that waits makes room for many small ones.
  return evict_in_order(
      Trial(resources, entry, Ground::kSliceOver),
      cheapest_first(largest_first(youngest_first(std::move(candidates)), resources.capacity())));
}

}  // namespace covey::scheduling
