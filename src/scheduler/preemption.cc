#include "scheduler/preemption.h"

#include <algorithm>

#include "base/format.h"

namespace covey::scheduling {
namespace {

bool overlap(const Amount& a, const Amount& b) { return least(a, b) != Amount{}; }

// A trial: what there would be for the claimant if some jobs were stopped.
class Trial {
 public:
  Trial(const Ledger& ledger, const Entry& claimant)
      : ledger_(ledger),
        claimant_(claimant),
        guaranteed_(is_guaranteed(claimant)),
        room_(ledger.free_later()) {
    contested_ = beyond(claimant.total, least(total_of(room_), headroom()));
    // There is enough of everything, but not on the right nodes.
    if (contested_ == Amount{}) contested_ = claimant.total;
  }

  // Whether `victim` may be stopped besides those that are, and frees something that is short.
  bool may_stop(const Entry& victim) const {
    if (!overlap(victim.total, contested_)) return false;
    const bool outranked = victim.claim.priority < claimant_.claim.priority;
    if (victim.queue == claimant_.queue) return outranked && !guaranteed_only_;
    const Amount left = held_by(*victim.queue) - victim.total;
    if (!keeps_guarantee(victim, left)) return false;
    if (guaranteed_) return true;
    const Queue& own = *claimant_.queue;
    return outranked && ledger_.weighted_share(*victim.queue, left) >=
                            ledger_.weighted_share(own, held_by(own) + claimant_.total);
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

  void take_only_from_other_queues() { guaranteed_only_ = true; }

 private:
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

  const Ledger& ledger_;
  const Entry& claimant_;
  bool guaranteed_;
  bool guaranteed_only_ = false;
  Room room_;
  Amount contested_;
  std::map<const Queue*, Amount> stopped_;
};

using Jobs = std::vector<Entry*>;

// Stops candidates in order until there is room, then spares those that turn out not to matter.
std::optional<Jobs> first_that_suffice(Trial trial, const Jobs& candidates) {
  Jobs stopped;
  for (Entry* candidate : candidates) {
    if (!trial.may_stop(*candidate)) continue;
    trial.stop(*candidate);
    stopped.push_back(candidate);
    if (trial.placement()) break;
  }
  if (!trial.placement()) return std::nullopt;
  Jobs needed;
  for (auto victim = stopped.rbegin(); victim != stopped.rend(); ++victim) {
    trial.spare(**victim);
    if (trial.placement()) continue;
    trial.stop(**victim);
    needed.push_back(*victim);
  }
  return needed;
}

// The youngest jobs of the lowest priorities, unless fewer and larger ones will do.
std::optional<Jobs> choose_victims(const Trial& trial, Jobs candidates, const Amount& capacity) {
  const auto youngest = first_that_suffice(trial, candidates);
  if (youngest && youngest->size() == 1) return youngest;
  std::ranges::stable_sort(candidates, {}, [&](const Entry* entry) {
    return std::pair(entry->claim.priority, -dominant_share(entry->total, capacity));
  });
  const auto largest = first_that_suffice(trial, candidates);
  return largest && (!youngest || largest->size() < youngest->size()) ? largest : youngest;
}

std::optional<Eviction> evict_among(Trial trial, const Ledger& ledger, const Entry& claimant) {
  const bool guaranteed = is_guaranteed(claimant);
  Jobs candidates;
  for (Entry* entry : ledger.running()) {
    if (!guaranteed && entry->claim.priority >= claimant.claim.priority) break;
    if (!entry->just_started && trial.may_stop(*entry)) candidates.push_back(entry);
  }
  const auto victims = choose_victims(trial, std::move(candidates), ledger.capacity());
  if (!victims) return std::nullopt;
  Eviction eviction;
  for (Entry* victim : *victims) {
    trial.stop(*victim);
    eviction.victims.push_back(
        {victim, guaranteed && victim->queue != claimant.queue
                     ? format("queue {} takes back its guarantee", claimant.claim.queue)
                     : "a job of higher priority"});
  }
  eviction.placement = *trial.placement();
  return eviction;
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

std::optional<Eviction> plan_eviction(const Ledger& ledger, const Entry& entry) {
  const auto& running = ledger.running();
  const bool outranks_some =
      !running.empty() && (*running.begin())->claim.priority < entry.claim.priority;
  const bool guaranteed = is_guaranteed(entry);
  if (!guaranteed && !outranks_some && !ledger.has_victims()) return std::nullopt;

  const Trial trial(ledger, entry);
  if (auto placement = trial.placement()) return Eviction{{}, std::move(*placement)};
  if (guaranteed) {
    Trial borrowers_only = trial;
    borrowers_only.take_only_from_other_queues();
    if (auto eviction = evict_among(borrowers_only, ledger, entry)) return eviction;
  }
  return outranks_some ? evict_among(trial, ledger, entry) : std::nullopt;
}

}  // namespace covey::scheduling
