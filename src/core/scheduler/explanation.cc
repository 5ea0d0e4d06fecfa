#include "core/scheduler/explanation.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/text.h"
#include "core/scheduler/precedence.h"
#include "core/scheduler/reservation.h"

namespace covey::scheduling {
namespace {

constexpr size_t kAheadListed = 5;

// `amount`, in only those resources that `mask` has.
std::string describe_as_in(Amount amount, const Amount& mask) {
  for (const auto of : kDimensions) {
    if (mask.*of == 0) amount.*of = 0;
  }
  return describe(amount);
}

// The same, for a limit: "0 GPUs" says more than "nothing".
std::string describe_limit(const Amount& limit, const Amount& mask) {
  const bool only_gpus = mask.cpu_millis == 0 && mask.memory_bytes == 0;
  return only_gpus ? counted(limit.gpus, "GPU") : describe_as_in(limit, mask);
}

bool is_held(const ResourceTable& resources, const Entry& entry) {
  return resources.sweep_is_full(entry.claim) || !entry.total.fits_in(entry.queue->headroom());
}

struct Ahead {
  int64_t count = 0;
  std::vector<const Entry*> first;  // In order.
};

// Of the other waiting jobs of its queue, those that go before `entry` if owners take turns.
std::vector<const Entry*> ahead_in_queue(const ResourceTable& resources, const Entry& entry,
                                         const std::vector<const Entry*>& others, Instant now) {
  const Standing standing = standing_of(resources, entry, now);
  const OwnerOrder order = owner_order_of(resources, entry, now);
  const bool by_priority = entry.queue->terms.priority_scope == PriorityScope::kAll;
  std::vector<const Entry*> ahead;
  std::map<const Owner*, std::vector<std::pair<Standing, const Entry*>>> rivals;
  ptrdiff_t turns = 0;
  for (const Entry* other : others) {
    const Standing theirs = standing_of(resources, *other, now);
    if (by_priority && theirs.minus_priority != standing.minus_priority) {
      if (theirs < standing) ahead.push_back(other);
    } else if (other->owner != entry.owner) {
      rivals[other->owner].emplace_back(theirs, other);
    } else if (theirs < standing) {
      ahead.push_back(other);
      ++turns;
    }
  }
  for (auto& [owner, jobs] : rivals) {
    const bool leads = owner_order_of(resources, *std::ranges::min(jobs).second, now) < order;
    const auto end = jobs.begin() + std::min(turns + (leads ? 1 : 0), std::ssize(jobs));
    std::ranges::nth_element(jobs, end);
    for (auto it = jobs.begin(); it != end; ++it) ahead.push_back(it->second);
  }
  return ahead;
}

// The jobs that go before `entry` as things stand. The shares of the queues will change.
Ahead jobs_ahead(const ResourceTable& resources, const Entry& entry, Instant now) {
  constexpr ptrdiff_t kSorted = 1000;
  const Precedence precedence = precedence_of(resources, entry, now);
  const bool held = is_held(resources, entry);
  std::vector<std::pair<Precedence, const Entry*>> ranked;
  std::vector<const Entry*> in_queue;
  for (const auto& [ticket, other] : resources.entries()) {
    if (other.stage != EntryState::kWaiting || (!held && is_held(resources, other))) continue;
    if (other.queue == entry.queue) {
      in_queue.push_back(&other);
    } else if (const Precedence others = precedence_of(resources, other, now);
               !held && others < precedence) {
      ranked.emplace_back(others, &other);
    }
  }
  for (const Entry* other : ahead_in_queue(resources, entry, in_queue, now))
    ranked.emplace_back(precedence_of(resources, *other, now), other);
  const auto end = ranked.begin() + std::min(kSorted, std::ssize(ranked));
  std::partial_sort(ranked.begin(), end, ranked.end());
  const auto& heirs = resources.heirs();
  Ahead ahead{std::ssize(heirs) + std::ssize(ranked), {heirs.begin(), heirs.end()}};
  for (auto it = ranked.begin(); it != end; ++it) ahead.first.push_back(it->second);
  return ahead;
}

// The earlier job of its queue, if any, whose room under the ceiling `entry` would take.
const Entry* ceiling_kept_from(const ResourceTable& resources, const Entry& entry, Instant now) {
  const Amount headroom = entry.queue->headroom();
  for (const Entry* other : entry.queue->fronts()) {
    const bool is_earlier =
        other->owner == entry.owner
            ? standing_of(resources, *other, now) < standing_of(resources, entry, now)
            : owner_order_of(resources, *other, now) < owner_order_of(resources, entry, now);
    if (is_earlier && !other->total.fits_in(headroom) && other->waited(now) >= kPatience) {
      return entry.total.fits_in(beyond(headroom, other->total)) ? nullptr : other;
    }
  }
  return nullptr;
}

std::string shortage(const Explanation& why) {
  if (why.lacking == Amount{}) {
    return format("it needs {}, and what is free is split between nodes", describe(why.needed));
  }
  return format("it needs {} with {} free, so it is short of {}",
                describe_as_in(why.needed, why.lacking), describe_as_in(why.free, why.lacking),
                describe(why.lacking));
}

// Plays the jobs ahead into the free room, to see what would be left for this one.
void explain_fitting_job(const ResourceTable& resources, const Entry& entry,
                         const std::vector<const Entry*>& ahead, Instant now, Explanation& why) {
  Room room = resources.available();
  const Entry* head = nullptr;
  for (const Entry* other : ahead) {
    if (other->stage != EntryState::kWaiting) continue;
    const auto placement = place(other->claim.parts, room);
    if (!placement) {
      head = other;
      break;
    }
    take_from(room, *placement);
  }
  const Entry* favoured = ceiling_kept_from(resources, entry, now);
  const bool has_room = place(entry.claim.parts, room).has_value();
  const bool is_fifo = resources.policy() == Policy::kFifo;
  if (head != nullptr && has_room && !is_fifo &&
      !Reservation(resources, *head, now).backfill(entry, room, now)) {
    favoured = head;
  }
  auto fronts = entry.owner->line.fronts();
  if (favoured != nullptr) {
    why.obstacle = Obstacle::kReservation;
    why.reserved_for = favoured->claim.ticket;
    why.text = format("it needs {} with {} free, but could delay a job that waits for {}",
                      describe(why.needed), describe_as_in(why.free, why.needed),
                      describe(favoured->total));
  } else if (!has_room || (head != nullptr && is_fifo) || std::ranges::count(fronts, &entry) == 0) {
    why.obstacle = Obstacle::kBehind;
    why.text = "there is room for it, but it is not its turn";
  } else {
    why.text = "nothing holds it up";
  }
}

}  // namespace

std::optional<std::string> refusal_of(const ResourceTable& resources, const Claim& claim) {
  const Amount total = total_of(claim.parts);
  if (const Amount over = beyond(total, resources.capacity()); over != Amount{}) {
    return format("it needs {}, and the capacity is {}", describe_as_in(total, over),
                  describe_limit(resources.capacity(), over));
  }
  if (const auto queue = resources.queues().find(claim.queue); queue != resources.queues().end()) {
    const Amount& ceiling = queue->second.ceiling;
    if (const Amount over = beyond(total, ceiling); over != Amount{}) {
      return format("it needs {}, and the ceiling of queue {} is {}", describe_as_in(total, over),
                    claim.queue, describe_limit(ceiling, over));
    }
  }
  if (place(claim.parts, resources.nodes())) return std::nullopt;
  return format("it needs {}, and its replicas do not fit on the {}", describe(total),
                counted(std::ssize(resources.nodes()), "node"));
}

Explanation explain_wait(const ResourceTable& resources, const Entry& entry, Instant now) {
  const Room room = resources.available(entry.stage == EntryState::kHeir ? &entry : nullptr);
  Explanation why{.needed = entry.total, .free = total_of(room)};
  why.lacking = beyond(why.needed, why.free);
  if (entry.stage == EntryState::kMisfit) {
    why.obstacle = Obstacle::kNeverFits;
    why.text = refusal_of(resources, entry.claim).value_or("");
    return why;
  }
  if (entry.stage == EntryState::kHeir) {
    why.obstacle = Obstacle::kPreempting;
    why.text = format("other jobs are being stopped to free {} for it", describe(why.needed));
    return why;
  }

  const Ahead ahead = jobs_ahead(resources, entry, now);
  why.ahead_count = ahead.count;
  for (const Entry* other : ahead.first | std::views::take(kAheadListed)) {
    why.ahead.push_back(other->claim.ticket);
  }
  const Queue& queue = *entry.queue;
  if (resources.sweep_is_full(entry.claim)) {
    why.obstacle = Obstacle::kSweep;
    why.text = format("its sweep runs at most {} at once", counted(entry.claim.parallel, "job"));
  } else if (const Amount over = beyond(entry.total, queue.headroom()); over != Amount{}) {
    why.obstacle = Obstacle::kCeiling;
    why.text = format("it needs {}, and queue {} has {} left under its ceiling of {}",
                      describe_as_in(entry.total, over), queue.terms.name,
                      describe_as_in(queue.headroom(), over), describe_as_in(queue.ceiling, over));
  } else if (!place(entry.claim.parts, room)) {
    why.obstacle = Obstacle::kResources;
    why.text = shortage(why);
  } else {
    explain_fitting_job(resources, entry, ahead.first, now, why);
  }
  if (why.obstacle != Obstacle::kNone && why.ahead_count > 0) {
    why.text += format("; {} ahead of it", counted(why.ahead_count, "job"));
  }
  return why;
}

}  // namespace covey::scheduling
