#include "core/scheduler/resource_table.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace covey::scheduling {

Amount Queue::headroom() const {
  return least(beyond(ceiling, usage.used), beyond(ceiling, settled()));
}

std::vector<Entry*> Queue::fronts() const {
  std::vector<Entry*> all;
  for (const auto& [name, owner] : owners) {
    for (Entry* entry : owner.line.fronts()) all.push_back(entry);
  }
  return all;
}

bool Queue::has_fronts() const {
  return std::ranges::any_of(owners,
                             [](const auto& named) { return named.second.line.has_fronts(); });
}

bool share_priorities(const Entry& a, const Entry& b) {
  return a.claim.owner == b.claim.owner || (a.queue->terms.priority_scope == PriorityScope::kAll &&
                                            b.queue->terms.priority_scope == PriorityScope::kAll);
}

bool CheapestFirst::operator()(const Entry* a, const Entry* b) const {
  return std::tie(a->claim.priority, b->since, b->claim.ticket) <
         std::tie(b->claim.priority, a->since, a->claim.ticket);
}

ResourceTable::ResourceTable(Room nodes, Policy policy)
    : nodes_(std::move(nodes)),
      capacity_(total_of(nodes_)),
      policy_(policy),
      free_(nodes_),
      free_later_(nodes_) {}

void ResourceTable::set_queue(const QueueTerms& terms) {
  Queue& queue = queues_[terms.name];
  const Amount before = queue.ceiling;
  queue.terms = terms;
  for (const auto of : kDimensions) {
    queue.ceiling.*of = terms.ceiling.*of < capacity_.*of ? terms.ceiling.*of : kNoCeiling;
  }
  if (queue.ceiling == before || queue.usage.waiting == 0) return;
  for (auto& [ticket, entry] : entries_) {
    if (entry.queue == &queue && entry.stage < EntryState::kRunning) return_to_line(entry);
  }
}

void ResourceTable::remove_queue(const std::string& name) {
  const auto found = queues_.find(name);
  if (found == queues_.end()) return;
  if (found->second.owners.empty()) queues_.erase(found);
}

const std::string& ResourceTable::owner_key(const Claim& claim) const {
  static const std::string kEverybody;
  return policy_ == Policy::kFifo ? kEverybody : claim.owner;
}

Entry& ResourceTable::create(const Claim& claim) {
  remove(claim.ticket);
  if (!queues_.contains(claim.queue)) set_queue({.name = claim.queue});
  Queue& queue = queues_.at(claim.queue);
  Owner& owner = queue.owners[owner_key(claim)];
  ++owner.entry_count;
  return entries_[claim.ticket] = {claim, total_of(claim.parts), &queue, &owner};
}

void ResourceTable::add_waiting(const Claim& claim) { return_to_line(create(claim)); }

void ResourceTable::add_running(const Claim& claim, Placement placement, Instant since) {
  start(create(claim), std::move(placement), since);
}

void ResourceTable::remove(Ticket ticket) {
  const auto found = entries_.find(ticket);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  leave(entry);
  if (--entry.owner->entry_count == 0) entry.queue->owners.erase(owner_key(entry.claim));
  entries_.erase(found);
}

void ResourceTable::start(Entry& entry, Placement placement, Instant now) {
  leave(entry);
  entry.placement = std::move(placement);
  entry.since = now;
  entry.owner->last_start = ++start_count_;
  enter(entry, EntryState::kRunning);
}

void ResourceTable::promise(Entry& entry, Placement placement) {
  leave(entry);
  entry.placement = std::move(placement);
  entry.victims_left = 0;
  enter(entry, EntryState::kHeir);
}

void ResourceTable::evict(Entry& victim, Entry& heir) {
  leave(victim);
  victim.in_favour_of = heir.claim.ticket;
  ++heir.victims_left;
  enter(victim, EntryState::kLeaving);
}

void ResourceTable::return_to_line(Entry& entry) {
  leave(entry);
  const bool possible =
      entry.total.fits_in(entry.queue->ceiling) && place(entry.claim.parts, nodes_);
  enter(entry, possible ? EntryState::kWaiting : EntryState::kMisfit);
}

void ResourceTable::enter(Entry& entry, EntryState stage) {
  Queue& queue = *entry.queue;
  entry.stage = stage;
  if (!entry.claim.is_loan)
    ++(stage >= EntryState::kRunning ? queue.usage.running : queue.usage.waiting);
  if (stage >= EntryState::kHeir) count_in_sweep(entry.claim, 1);
  if (stage == EntryState::kHeir || stage == EntryState::kRunning) entry.owner->held += entry.total;
  if (stage >= EntryState::kRunning) {
    queue.usage.used += entry.total;
    take_from(free_, entry.placement);
  }
  if (stage == EntryState::kWaiting) {
    entry.spot = entry.owner->line.add(&entry, entry.claim, turn_of(entry.claim),
                                       sweep_is_full(entry.claim));
  } else if (stage == EntryState::kHeir) {
    queue.promised += entry.total;
    take_from(free_later_, entry.placement);
    heirs_.push_back(&entry);
  } else if (stage == EntryState::kRunning) {
    take_from(free_later_, entry.placement);
    running_.insert(&entry);
  } else if (stage == EntryState::kLeaving) {
    queue.leaving += entry.total;
    ++victim_count_;
  }
}

void ResourceTable::leave(Entry& entry) {
  Queue& queue = *entry.queue;
  const EntryState stage = std::exchange(entry.stage, EntryState::kNowhere);
  if (stage == EntryState::kNowhere) return;
  if (!entry.claim.is_loan)
    --(stage >= EntryState::kRunning ? queue.usage.running : queue.usage.waiting);
  if (stage >= EntryState::kHeir) count_in_sweep(entry.claim, -1);
  if (stage == EntryState::kHeir || stage == EntryState::kRunning) entry.owner->held -= entry.total;
  if (stage >= EntryState::kRunning) {
    queue.usage.used -= entry.total;
    add_to(free_, entry.placement);
  }
  if (stage == EntryState::kWaiting) {
    entry.owner->line.remove(entry.spot);
  } else if (stage == EntryState::kHeir) {
    queue.promised -= entry.total;
    add_to(free_later_, entry.placement);
    std::erase(heirs_, &entry);
  } else if (stage == EntryState::kRunning) {
    add_to(free_later_, entry.placement);
    running_.erase(&entry);
  } else if (stage == EntryState::kLeaving) {
    queue.leaving -= entry.total;
    --victim_count_;
    if (const auto heir = entries_.find(entry.in_favour_of); heir != entries_.end()) {
      --heir->second.victims_left;
    }
  }
}

void ResourceTable::count_in_sweep(const Claim& claim, int change) {
  if (claim.group == 0 || claim.parallel <= 0) return;
  int& active = active_in_sweep_[claim.group];
  active += change;
  if (active == 0) active_in_sweep_.erase(claim.group);
  for (auto& [name, queue] : queues_) {
    const auto owner = queue.owners.find(owner_key(claim));
    if (owner != queue.owners.end())
      owner->second.line.hold_sweep(claim.group, sweep_is_full(claim));
  }
}

bool ResourceTable::sweep_is_full(const Claim& claim) const {
  if (claim.group == 0 || claim.parallel <= 0) return false;
  const auto found = active_in_sweep_.find(claim.group);
  return found != active_in_sweep_.end() && found->second >= claim.parallel;
}

Room ResourceTable::available(const Entry* heir) const {
  if (heirs_.empty()) return free_;
  Room room = free_later_;
  if (heir != nullptr) add_to(room, heir->placement);
  std::ranges::transform(room, free_, room.begin(), least);
  return room;
}

Turn ResourceTable::turn_of(const Claim& claim) const {
  if (policy_ == Policy::kFifo) return {0, claim.submitted, claim.ticket};
  // Long runners go by how long they have waited, which is what makes them overdue.
  const Duration served = is_long_runner(claim) ? claim.served : Duration{};
  return {-int64_t{claim.priority}, claim.submitted + served, claim.ticket};
}

double ResourceTable::weighted_share(const Queue& queue, const Amount& held) const {
  constexpr double kLeastWeight = 1e-9;
  return dominant_share(held, capacity_) / std::max(queue.terms.weight, kLeastWeight);
}

}  // namespace covey::scheduling
