#include "core/scheduler/scheduler.h"

#include "core/scheduler/explanation.h"
#include "core/scheduler/round.h"

namespace covey {

struct Scheduler::Impl {
  scheduling::ResourceTable resources;
  std::optional<Instant> deadline;
};

Scheduler::Scheduler(std::vector<Amount> nodes, Policy policy)
    : impl_(std::make_unique<Impl>(Impl{{std::move(nodes), policy}})) {}

Scheduler::~Scheduler() = default;

void Scheduler::set_queue(const QueueTerms& terms) { impl_->resources.set_queue(terms); }

void Scheduler::remove_queue(const std::string& name) { impl_->resources.remove_queue(name); }

std::optional<std::string> Scheduler::refusal(const Claim& claim) const {
  return refusal_of(impl_->resources, claim);
}

void Scheduler::enqueue(const Claim& claim) { impl_->resources.add_waiting(claim); }

void Scheduler::adopt(const Claim& claim, const std::vector<int>& nodes, Instant since) {
  scheduling::ResourceTable& resources = impl_->resources;
  resources.add_running(
      claim, scheduling::placement_on(nodes, claim.parts, resources.nodes().size()), since);
}

bool Scheduler::lend(const Claim& claim, Instant now) {
  scheduling::ResourceTable& resources = impl_->resources;
  const Amount total = scheduling::total_of(claim.parts);
  for (const auto& [name, queue] : resources.queues()) {
    if (name == claim.queue && !total.fits_in(queue.headroom())) return false;
    for (const scheduling::Entry* entry : queue.fronts()) {
      const bool competes = least(entry->total, total) != Amount{};
      if (competes && (name == claim.queue || entry->total.fits_in(queue.headroom()))) return false;
    }
  }
  auto placement = scheduling::place(claim.parts, resources.available());
  if (placement) resources.add_running(claim, std::move(*placement), now);
  return placement.has_value();
}

void Scheduler::remove(Ticket ticket) { impl_->resources.remove(ticket); }

std::vector<Decision> Scheduler::schedule(Instant now) {
  auto [decisions, deadline] = decide_round(impl_->resources, now);
  impl_->deadline = deadline;
  return std::move(decisions);
}

std::optional<Instant> Scheduler::deadline() const { return impl_->deadline; }

Explanation Scheduler::explain(Ticket ticket, Instant now) const {
  const auto& entries = impl_->resources.entries();
  const auto found = entries.find(ticket);
  if (found == entries.end() || found->second.stage >= scheduling::EntryState::kRunning) {
    return {.text = "it is not waiting"};
  }
  return explain_wait(impl_->resources, found->second, now);
}

QueueUsage Scheduler::usage(const std::string& queue) const {
  const auto& queues = impl_->resources.queues();
  const auto found = queues.find(queue);
  return found == queues.end() ? QueueUsage{} : found->second.usage;
}

}  // namespace covey
