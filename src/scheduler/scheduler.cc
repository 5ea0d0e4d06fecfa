#include "scheduler/scheduler.h"

#include "scheduler/explanation.h"
#include "scheduler/round.h"

namespace covey {

struct Scheduler::Impl {
  scheduling::Ledger ledger;
  std::optional<Instant> deadline;
};

Scheduler::Scheduler(std::vector<Amount> nodes, Policy policy)
    : impl_(std::make_unique<Impl>(Impl{{std::move(nodes), policy}})) {}

Scheduler::~Scheduler() = default;

void Scheduler::set_queue(const QueueTerms& terms) { impl_->ledger.set_queue(terms); }

void Scheduler::remove_queue(const std::string& name) { impl_->ledger.remove_queue(name); }

std::optional<std::string> Scheduler::refusal(const Claim& claim) const {
  return refusal_of(impl_->ledger, claim);
}

void Scheduler::enqueue(const Claim& claim) { impl_->ledger.add_waiting(claim); }

void Scheduler::adopt(const Claim& claim, const std::vector<int>& nodes, Instant since) {
  scheduling::Ledger& ledger = impl_->ledger;
  ledger.add_running(claim, scheduling::placement_on(nodes, claim.parts, ledger.nodes().size()),
                     since);
}

bool Scheduler::lend(const Claim& claim, Instant now) {
  scheduling::Ledger& ledger = impl_->ledger;
  const Amount total = scheduling::total_of(claim.parts);
  for (const auto& [name, queue] : ledger.queues()) {
    if (name == claim.queue && !total.fits_in(queue.headroom())) return false;
    for (const scheduling::Entry* entry : queue.fronts()) {
      const bool competes = least(entry->total, total) != Amount{};
      if (competes && (name == claim.queue || entry->total.fits_in(queue.headroom()))) return false;
    }
  }
  auto placement = scheduling::place(claim.parts, ledger.available());
  if (placement) ledger.add_running(claim, std::move(*placement), now);
  return placement.has_value();
}

void Scheduler::remove(Ticket ticket) { impl_->ledger.remove(ticket); }

std::vector<Decision> Scheduler::schedule(Instant now) {
  auto [decisions, deadline] = decide_round(impl_->ledger, now);
  impl_->deadline = deadline;
  return std::move(decisions);
}

std::optional<Instant> Scheduler::deadline() const { return impl_->deadline; }

Explanation Scheduler::explain(Ticket ticket, Instant now) const {
  const auto& entries = impl_->ledger.entries();
  const auto found = entries.find(ticket);
  if (found == entries.end() || found->second.stage >= scheduling::Stage::kRunning) {
    return {.text = "it is not waiting"};
  }
  return explain_wait(impl_->ledger, found->second, now);
}

QueueUsage Scheduler::usage(const std::string& queue) const {
  const auto& queues = impl_->ledger.queues();
  const auto found = queues.find(queue);
  return found == queues.end() ? QueueUsage{} : found->second.usage;
}

}  // namespace covey
