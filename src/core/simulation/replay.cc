#include "core/simulation/replay.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/overloaded.h"

namespace covey {
namespace {

class Replay {
 public:
  Replay(const Trace& trace, const SimulatedCluster& cluster)
      : trace_(trace),
        cluster_(cluster),
        scheduler_(std::vector<Amount>(cluster.nodes, {.gpus = cluster.gpus_per_node}),
                   cluster.policy),
        results_(trace.jobs.size()),
        progress_(trace.jobs.size()) {
    for (const std::string& name : trace.queues) scheduler_.set_queue({.name = name});
  }

  std::vector<ReplayedJob> run() && {
    refuse_misfits();
    while (const auto now = next_event()) {
      for (; !ends_.empty() && ends_.begin()->first <= *now; ends_.erase(ends_.begin())) {
        scheduler_.remove(ends_.begin()->second);
      }
      for (; arrived_ < std::ssize(trace_.jobs) && trace_.jobs[arrived_].submitted <= *now;
           ++arrived_) {
        progress_[arrived_] = {.since = *now, .work_left = trace_.jobs[arrived_].length};
        scheduler_.enqueue(claim_of(arrived_));
      }
      while (carry_out(scheduler_.schedule(*now), *now)) continue;
    }
    return std::move(results_);
  }

 private:
  struct Progress {
    Instant since;  // When it last started or began to wait.
    Duration work_left{};
    Duration served{};
  };

  // All that the scheduler learns of a job. Its length is no part of that.
  Claim claim_of(Ticket ticket) const {
    const TraceJob& job = trace_.jobs[ticket];
    const int64_t node = cluster_.gpus_per_node;
    Part part{{.gpus = job.gpus}};
    if (job.gpus > node) part = {{.gpus = node}, static_cast<int>((job.gpus + node - 1) / node)};
    return {.ticket = ticket,
            .queue = trace_.queues[job.queue],
            .priority = job.priority,
            .submitted = job.submitted,
            .parts = {part},
            .served = progress_[ticket].served,
            .resumable = cluster_.resumable};
  }

  void refuse_misfits() const {
    const auto largest = std::ranges::max_element(trace_.jobs, {}, &TraceJob::gpus);
    if (const auto refusal = scheduler_.refusal(claim_of(largest - trace_.jobs.begin()))) {
      throw Error(format("{}:{}: this job can never run: {}; raise --nodes or --gpus", trace_.name,
                         largest->line, *refusal));
    }
  }

  std::optional<Instant> next_event() const {
    std::optional<Instant> next = scheduler_.deadline();
    const auto consider = [&](Instant when) { next = std::min(when, next.value_or(when)); };
    if (!ends_.empty()) consider(ends_.begin()->first);
    if (arrived_ < std::ssize(trace_.jobs)) consider(trace_.jobs[arrived_].submitted);
    return next;
  }

  // True if a job was preempted, which frees its resources at once.
  bool carry_out(const std::vector<Decision>& decisions, Instant now) {
    for (const Decision& decision : decisions) {
      std::visit(Overloaded{[&](const StartJob& job) { start(job.ticket, now); },
                            [&](const PreemptJob& job) { preempt(job.ticket, now); }},
                 decision);
    }
    return std::ranges::any_of(
        decisions, [](const Decision& made) { return std::holds_alternative<PreemptJob>(made); });
  }

  void start(Ticket ticket, Instant now) {
    Progress& progress = progress_[ticket];
    ReplayedJob& result = results_[ticket];
    result.waited += now - progress.since;
    result.ended = now + progress.work_left;
    progress.since = now;
    ends_.emplace(result.ended, ticket);
  }

  void preempt(Ticket ticket, Instant now) {
    Progress& progress = progress_[ticket];
    ReplayedJob& result = results_[ticket];
    ends_.erase({result.ended, ticket});
    ++result.preemptions;
    progress.work_left = result.ended - now + kPreemptionCost;
    progress.served += now - progress.since;
    progress.since = now;
    scheduler_.remove(ticket);
    scheduler_.enqueue(claim_of(ticket));
  }

  const Trace& trace_;
  SimulatedCluster cluster_;
  Scheduler scheduler_;
  std::vector<ReplayedJob> results_;
  std::vector<Progress> progress_;
  std::set<std::pair<Instant, Ticket>> ends_;  // Of the running jobs.
  Ticket arrived_ = 0;
};

}  // namespace

std::vector<ReplayedJob> replay(const Trace& trace, const SimulatedCluster& cluster) {
  return Replay(trace, cluster).run();
}

}  // namespace covey
