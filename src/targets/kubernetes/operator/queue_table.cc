#include "targets/kubernetes/operator/queue_table.h"

#include <algorithm>

#include "base/format.h"
#include "core/scheduler/scheduler.h"

namespace covey {
namespace {

using QueueEntry = QueueTable::Entry;

Quantities demand_of(const QueueRequest& request) {
  Quantities demand = request.gang;
  for (const auto& [each, count] : request.rest) add_quantities(demand, each, count);
  return demand;
}

// Each queue's use, with that of the queues below it.
using QueueUse = std::map<std::string, Quantities>;

// One pass over the jobs of one queue.
class QueueRound {
 public:
  QueueRound(const QueueTree& tree, const Priorities& priorities, QueueUse& use,
             const std::string& queue, Instant now)
      : tree_(tree),
        priorities_(priorities),
        use_(use),
        queue_(queue),
        lineage_(tree.lineage_of(queue)),
        now_(now) {}

  void run(const std::vector<QueueEntry*>& entries) {
    const std::string refusal = tree_.refusal_of(queue_);
    std::vector<QueueEntry*> eligible;
    for (QueueEntry* entry : entries) {
      const bool is_refused = !refusal.empty() && entry->grant.allowance.empty();
      entry->grant.delay = is_refused ? refusal : "";
      entry->grant.is_partial = false;
      if (!is_refused) eligible.push_back(entry);
    }
    const auto is_limited = [&](const std::string& name) {
      return !tree_.find(name)->capability.empty();
    };
    if (std::ranges::none_of(lineage_, is_limited)) {
      for (QueueEntry* entry : eligible) grant(*entry, demand_of(entry->request));
      return;
    }
    while (!schedule(eligible)) {
    }
    for (QueueEntry* entry : eligible) explain(*entry);
  }

 private:
  // False if the scheduler started a job for which another resource has just run out.
  bool schedule(const std::vector<QueueEntry*>& entries) {
    constexpr int64_t kPlenty = int64_t{1} << 61U;
    Scheduler scheduler({{kPlenty, kPlenty, kPlenty}}, Policy::kFair);
    scheduler.set_queue({.name = queue_,
                         .ceiling = amount_of(capability(), kNoCeiling),
                         .time_slicing = false,
                         .priority_scope = PriorityScope::kAll});
    Ticket held = std::ssize(entries);
    for (Ticket ticket = 0; const QueueEntry* entry : entries) {
      if (!entry->grant.allowance.empty())
        scheduler.adopt(claim_of(*entry, held++, entry->grant.allowance), {}, now_);
      const Quantities lack = excess_of(entry->request.gang, entry->grant.allowance);
      if (!lack.empty() && has_room(lack, true)) scheduler.enqueue(claim_of(*entry, ticket, lack));
      ++ticket;
    }
    for (const Decision& decision : scheduler.schedule(now_)) {
      QueueEntry& entry = *entries.at(static_cast<size_t>(std::get<StartJob>(decision).ticket));
      if (!has_room(excess_of(entry.request.gang, entry.grant.allowance))) return false;
      grant(entry, entry.request.gang);
    }
    for (QueueEntry* entry : entries) lend_to(*entry, scheduler, held);
    return true;
  }

  // Pods beyond the gang get, one by one, the room that no waiting gang is after.
  void lend_to(QueueEntry& entry, Scheduler& scheduler, Ticket& ticket) {
    Quantities total = entry.request.gang;
    if (!excess_of(total, entry.grant.allowance).empty()) return;
    for (const auto& [each, count] : entry.request.rest) {
      for (int pod = 0; pod < count; ++pod) {
        Quantities more = total;
        add_quantities(more, each);
        const Quantities lack = excess_of(more, entry.grant.allowance);
        if (!lack.empty() &&
            (!has_room(lack) || !scheduler.lend(claim_of(entry, ticket++, lack), now_))) {
          break;
        }
        grant(entry, total = std::move(more));
      }
    }
  }

  void explain(QueueEntry& entry) const {
    if (excess_of(entry.request.gang, entry.grant.allowance).empty()) {
      entry.grant.is_partial = !excess_of(demand_of(entry.request), entry.grant.allowance).empty();
      return;
    }
    entry.grant.delay = format("it waits for its turn in queue {}", queue_);
    for (const std::string& name : lineage_) {
      Quantities needed;
      Quantities limits;
      for (const auto& [resource, limit] : tree_.find(name)->capability) {
        const auto own = entry.request.gang.find(resource);
        if (own == entry.request.gang.end() || own->second <= limit) continue;
        needed.insert(*own);
        limits[resource] = limit;
      }
      if (needed.empty()) continue;
      entry.grant.delay = format("it needs {}, and the capability of queue {} is {}",
                                 describe_quantities(needed), name, describe_quantities(limits));
    }
  }

  // Raises the job's allowance to `total`.
  void grant(QueueEntry& entry, const Quantities& total) {
    const Quantities more = excess_of(total, entry.grant.allowance);
    add_quantities(entry.grant.allowance, more);
    for (const std::string& name : lineage_) add_quantities(use_[name], more);
  }

  bool has_room(const Quantities& more, bool leaves_out_the_schedulers = false) const {
    for (const std::string& name : lineage_) {
      for (const auto& [resource, limit] : tree_.find(name)->capability) {
        if (leaves_out_the_schedulers && name == queue_ && dimension_of(resource) != nullptr)
          continue;
        if (more.contains(resource) && more.at(resource) + use_[name][resource] > limit)
          return false;
      }
    }
    return true;
  }

  const Quantities& capability() const { return tree_.find(queue_)->capability; }

  // The scheduler counts three resources, and the first device that the queue limits is its GPU.
  int64_t Amount::* dimension_of(const std::string& resource) const {
    if (resource == "cpu") return &Amount::cpu_millis;
    if (resource == "memory") return &Amount::memory_bytes;
    const auto device = std::ranges::find_if(
        capability(), [](const auto& limit) { return limit.first.find('/') != std::string::npos; });
    return device != capability().end() && device->first == resource ? &Amount::gpus : nullptr;
  }

  Amount amount_of(const Quantities& amounts, int64_t otherwise) const {
    Amount amount{otherwise, otherwise, otherwise};
    for (const auto& [resource, quantity] : amounts) {
      if (const auto dimension = dimension_of(resource);
          dimension != nullptr && capability().contains(resource)) {
        amount.*dimension = quantity;
      }
    }
    return amount;
  }

  Claim claim_of(const QueueEntry& entry, Ticket ticket, const Quantities& amounts) const {
    const auto priority = priorities_.find(entry.request.priority_class);
    return {.ticket = ticket,
            .queue = queue_,
            .priority = priority == priorities_.end() ? 0 : priority->second,
            .submitted = std::min(entry.request.submitted, now_),
            .parts = {{amount_of(amounts, 0)}},
            .owner = entry.request.owner,
            .resumable = false};
  }

  const QueueTree& tree_;
  const Priorities& priorities_;
  QueueUse& use_;
  const std::string& queue_;
  std::vector<std::string> lineage_;
  Instant now_;
};

}  // namespace

bool QueueTable::ask(const std::string& job, const QueueRequest& request) {
  if (request.queue.empty()) return entries_.erase(job) > 0;
  const auto [found, is_new] = entries_.try_emplace(job, Entry{.arrival = ++arrivals_});
  Entry& entry = found->second;
  if (!is_new && entry.request == request) return false;
  // At least what it holds, and otherwise no more than it had and still wants.
  const Quantities unwanted = excess_of(entry.grant.allowance, demand_of(request));
  entry.grant.allowance = excess_of(entry.grant.allowance, unwanted);
  add_quantities(entry.grant.allowance, excess_of(request.held, entry.grant.allowance));
  entry.request = request;
  return true;
}

const QueueGrant& QueueTable::grant_of(const std::string& job) const {
  static const QueueGrant nothing;
  const auto found = entries_.find(job);
  return found == entries_.end() ? nothing : found->second.grant;
}

std::vector<std::string> QueueTable::decide(const QueueTree& tree, const Priorities& priorities,
                                            Instant now) {
  std::vector<QueueGrant> before;
  std::map<std::string, std::vector<Entry*>> by_queue;
  QueueUse use;
  for (auto& [job, entry] : entries_) {
    before.push_back(entry.grant);
    by_queue[entry.request.queue].push_back(&entry);
    for (const std::string& name : tree.lineage_of(entry.request.queue))
      add_quantities(use[name], entry.grant.allowance);
  }
  for (auto& [queue, entries] : by_queue) {
    std::ranges::sort(entries, {}, &Entry::arrival);
    QueueRound(tree, priorities, use, queue, now).run(entries);
  }
  std::vector<std::string> changed;
  for (size_t index = 0; const auto& [job, entry] : entries_) {
    if (entry.grant != before[index++]) changed.push_back(job);
  }
  return changed;
}

std::map<std::string, QueueTable::Usage> QueueTable::usage() const {
  std::map<std::string, Usage> all;
  for (const auto& [job, entry] : entries_) {
    Usage& usage = all[entry.request.queue];
    ++usage.jobs[entry.request.phase];
    add_quantities(usage.held, entry.request.held);
  }
  return all;
}

}  // namespace covey
