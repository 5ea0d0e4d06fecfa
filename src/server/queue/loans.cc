// How a Dispatcher grows and shrinks elastic jobs. A job's own claim is for its least size. Each
// further replica is a loan, which any job that waits can take back.

#include <algorithm>

#include "base/format.h"
#include "server/queue/dispatcher.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Each change is a restart, so a job does not grow into a gap between two other jobs.
constexpr Duration kSettlingTime = std::chrono::seconds(3);

}  // namespace

std::optional<Dispatcher::ElasticShare> Dispatcher::share_of(const JobRow& job) {
  const std::optional<ElasticRole>& elastic = job.record.charter.elastic;
  if (!elastic) return std::nullopt;
  const std::optional<Amount> each =
      decode_demand(job_table_.documents(job.ticket).claim).elastic_each;
  if (!each) return std::nullopt;
  return ElasticShare{*each, elastic->min, wanted_size(*elastic, job.state), elastic->min};
}

Claim Dispatcher::loan_for(const JobRow& job, const ElasticShare& share) {
  return {.ticket = --last_loan_,
          .queue = job.record.queue,
          .priority = std::numeric_limits<int>::min(),
          .submitted = now(),
          .parts = {{share.each}},
          .is_loan = true,
          .owner = job.record.owner};
}

// False if there was no room.
bool Dispatcher::borrow(Granted& granted) {
  ElasticShare& share = granted.share.value();
  Grant& grant = granted.job.grant.value();
  const int before = share.held();
  while (share.held() < share.wanted &&
         scheduler_for(granted.job.record.target).lend(loan_for(granted.job, share), now())) {
    share.loans.push_back(last_loan_);
    std::ranges::move(take_gpus(share.each.gpus), std::back_inserter(grant.gpus));
  }
  if (share.held() == before) return false;
  share.allowed = grant.size = share.held();
  share.changed = now();
  return true;
}

void Dispatcher::repay(Granted& granted, int size) {
  ElasticShare& share = granted.share.value();
  Grant& grant = granted.job.grant.value();
  for (; share.held() > std::max(size, share.least); share.loans.pop_back()) {
    scheduler_for(granted.job.record.target).remove(share.loans.back());
    share.recalled = std::max(share.recalled - 1, 0);
    for (int64_t left = share.each.gpus; left > 0 && !grant.gpus.empty(); --left) {
      --gpu_users_[grant.gpus.back()];
      grant.gpus.pop_back();
    }
  }
  grant.size = share.held();
}

void Dispatcher::adopt_loans(Granted& granted) {
  granted.share = share_of(granted.job);
  if (!granted.share) return;
  ElasticShare& share = *granted.share;
  while (share.held() < granted.job.grant.value().size) {
    scheduler_for(granted.job.record.target)
        .adopt(loan_for(granted.job, share), {0}, granted.job.grant.value().since);
    share.loans.push_back(last_loan_);
  }
  // Its supervisor will say what it has been told.
  share.allowed.reset();
}

void Dispatcher::recall(const PreemptJob& decision, Round& round) {
  for (auto& [ticket, granted] : granted_) {
    if (!granted.share) continue;
    ElasticShare& share = *granted.share;
    const auto loan = std::ranges::find(share.loans, decision.ticket);
    if (loan == share.loans.end()) continue;
    // Those at the end are repaid first.
    std::iter_swap(loan, share.loans.end() - ++share.recalled);
    const int size = std::min(share.allowed.value_or(kUnlimited), share.held() - share.recalled);
    allow(granted, size,
          format("job {} needs the room", job_table_.at(decision.in_favour_of).record.id), round);
  }
}

void Dispatcher::allow(Granted& granted, int size, const std::string& reason, Round& round) {
  granted.share.value().allowed = size;
  granted.share.value().changed = now();
  round.orders.emplace_back(granted.job.ticket,
                            RoomChanged{size, reason, granted.job.grant.value().gpus});
}

void Dispatcher::review_loans(Round& round) {
  for (auto& [ticket, granted] : granted_) {
    if (!granted.share || granted.job.grant.value().intent != Intent::kRun) continue;
    ElasticShare& share = *granted.share;
    if (share.allowed > share.wanted) allow(granted, share.wanted, "it was scaled", round);
    if (share.allowed != share.held() || share.held() >= share.wanted) continue;
    if (const Instant due = share.changed + kSettlingTime; now() < due) {
      round.deadline = std::min(due, round.deadline.value_or(due));
      continue;
    }
    const int before = share.held();
    if (!borrow(granted)) continue;
    try {
      save(granted.job);
      allow(granted, share.held(), "there is room", round);
    } catch (const DatabaseError&) {
      repay(granted, *(share.allowed = before));
    }
  }
}

void Dispatcher::note_size(Granted& granted, const PhaseChanged& change) {
  if (!granted.share || change.size == 0) return;
  ElasticShare& share = *granted.share;
  share.wanted = change.wanted;
  if (!share.allowed) share.allowed = change.room;
  const int needed = std::max({change.size, change.room, *share.allowed});
  if (needed < share.held()) {
    repay(granted, needed);
    try {
      save(granted.job);
    } catch (const DatabaseError&) {  // NOLINT(bugprone-empty-catch)
      // A later server would only think that it holds more, until it hears otherwise.
    }
  }
  wake_();
}

}  // namespace covey
