// How a Dispatcher grows and shrinks elastic jobs. A job's own claim is for its least size. Each
// further replica is a loan, which any job that waits can take back.

#include <algorithm>

#include "base/format.h"
#include "os/system.h"
#include "server/dispatcher.h"

namespace covey {
namespace {

// Each change is a restart, so a job does not grow into a gap between two other jobs.
constexpr Duration kSettlingTime = std::chrono::seconds(3);

}  // namespace

std::optional<Dispatcher::Stretch> Dispatcher::stretch_of(const LedgerJob& job) {
  const std::optional<ElasticRole>& elastic = job.record.charter.elastic;
  if (!elastic) return std::nullopt;
  const std::optional<Amount> each = decode_demand(ledger_.papers(job.ticket).claim).elastic_each;
  if (!each) return std::nullopt;
  return Stretch{*each, elastic->min, wanted_size(*elastic, job.state), elastic->min};
}

Claim Dispatcher::loan_for(const LedgerJob& job, const Stretch& stretch) {
  return {.ticket = --last_loan_,
          .queue = job.record.queue,
          .priority = std::numeric_limits<int>::min(),
          .submitted = now(),
          .parts = {{stretch.each}},
          .is_loan = true,
          .owner = job.record.owner};
}

// False if there was no room.
bool Dispatcher::borrow(Leased& leased) {
  Stretch& stretch = leased.stretch.value();
  Lease& lease = leased.job.lease.value();
  const int before = stretch.held();
  while (stretch.held() < stretch.wanted &&
         scheduler_for("local").lend(loan_for(leased.job, stretch), now())) {
    stretch.loans.push_back(last_loan_);
    std::ranges::move(take_gpus(stretch.each.gpus), std::back_inserter(lease.gpus));
  }
  if (stretch.held() == before) return false;
  stretch.allowed = lease.size = stretch.held();
  stretch.changed = now();
  return true;
}

void Dispatcher::repay(Leased& leased, int size) {
  Stretch& stretch = leased.stretch.value();
  Lease& lease = leased.job.lease.value();
  for (; stretch.held() > std::max(size, stretch.least); stretch.loans.pop_back()) {
    scheduler_for("local").remove(stretch.loans.back());
    stretch.recalled = std::max(stretch.recalled - 1, 0);
    for (int64_t left = stretch.each.gpus; left > 0 && !lease.gpus.empty(); --left) {
      --gpu_users_[lease.gpus.back()];
      lease.gpus.pop_back();
    }
  }
  lease.size = stretch.held();
}

void Dispatcher::adopt_loans(Leased& leased) {
  leased.stretch = stretch_of(leased.job);
  if (!leased.stretch) return;
  Stretch& stretch = *leased.stretch;
  while (stretch.held() < leased.job.lease.value().size) {
    scheduler_for("local").adopt(loan_for(leased.job, stretch), {0},
                                 leased.job.lease.value().since);
    stretch.loans.push_back(last_loan_);
  }
  // Its supervisor will say what it has been told.
  stretch.allowed.reset();
}

void Dispatcher::recall(const PreemptJob& decision, Round& round) {
  for (auto& [ticket, leased] : leased_) {
    if (!leased.stretch) continue;
    Stretch& stretch = *leased.stretch;
    const auto loan = std::ranges::find(stretch.loans, decision.ticket);
    if (loan == stretch.loans.end()) continue;
    // Those at the end are repaid first.
    std::iter_swap(loan, stretch.loans.end() - ++stretch.recalled);
    const int size =
        std::min(stretch.allowed.value_or(kUnlimited), stretch.held() - stretch.recalled);
    allow(leased, size,
          format("job {} needs the room", ledger_.at(decision.in_favour_of).record.id), round);
  }
}

void Dispatcher::allow(Leased& leased, int size, const std::string& reason, Round& round) {
  leased.stretch.value().allowed = size;
  leased.stretch.value().changed = now();
  round.orders.emplace_back(leased.job.ticket,
                            RoomChanged{size, reason, leased.job.lease.value().gpus});
}

void Dispatcher::review_loans(Round& round) {
  for (auto& [ticket, leased] : leased_) {
    if (!leased.stretch || leased.job.lease.value().intent != Intent::kRun) continue;
    Stretch& stretch = *leased.stretch;
    if (stretch.allowed > stretch.wanted) allow(leased, stretch.wanted, "it was scaled", round);
    if (stretch.allowed != stretch.held() || stretch.held() >= stretch.wanted) continue;
    if (const Instant due = stretch.changed + kSettlingTime; now() < due) {
      round.deadline = std::min(due, round.deadline.value_or(due));
      continue;
    }
    const int before = stretch.held();
    if (!borrow(leased)) continue;
    try {
      save(leased.job);
      allow(leased, stretch.held(), "there is room", round);
    } catch (const DatabaseError&) {
      repay(leased, *(stretch.allowed = before));
    }
  }
}

void Dispatcher::note_size(Leased& leased, const PhaseChanged& change) {
  if (!leased.stretch || change.size == 0) return;
  Stretch& stretch = *leased.stretch;
  stretch.wanted = change.wanted;
  if (!stretch.allowed) stretch.allowed = change.room;
  const int needed = std::max({change.size, change.room, *stretch.allowed});
  if (needed < stretch.held()) {
    repay(leased, needed);
    try {
      save(leased.job);
    } catch (const DatabaseError&) {  // NOLINT(bugprone-empty-catch)
      // A later server would only think that it holds more, until it hears otherwise.
    }
  }
  wake_();
}

}  // namespace covey
