#include "core/simulation/summary.h"

#include <algorithm>

namespace covey {
namespace {

class WaitTally {
 public:
  void add(const TraceJob& job, const ReplayedJob& result) {
    waits_.push_back(result.waited);
    total_wait_ += result.waited;
    gpu_seconds_ += to_seconds(job.length) * static_cast<double>(job.gpus);
    preemptions_ += result.preemptions;
    preempted_jobs_ += result.preemptions > 0 ? 1 : 0;
  }

  WaitFigures figures(double gpu_seconds_on_offer) {
    std::ranges::sort(waits_);
    return {.jobs = std::ssize(waits_),
            .mean = std::chrono::round<Duration>(total_wait_ / waits_.size()),
            .median = percentile(50),
            .p99 = percentile(99),
            .longest = waits_.back(),
            .preemptions = preemptions_,
            .preempted_jobs = preempted_jobs_,
            .utilisation = gpu_seconds_on_offer > 0 ? gpu_seconds_ / gpu_seconds_on_offer : 0};
  }

 private:
  // By nearest rank.
  Duration percentile(size_t percent) const {
    return waits_[(waits_.size() * percent + 99) / 100 - 1];
  }

  std::vector<Duration> waits_;
  std::chrono::duration<double> total_wait_{};
  double gpu_seconds_ = 0;
  int64_t preemptions_ = 0;
  int64_t preempted_jobs_ = 0;
};

}  // namespace

ReplaySummary summarise_replay(const Trace& trace, const SimulatedCluster& cluster,
                               const std::vector<ReplayedJob>& results) {
  WaitTally all;
  std::map<std::string, WaitTally> by_queue;
  std::map<int64_t, WaitTally> by_gpus;
  for (size_t i = 0; i < results.size(); ++i) {
    const TraceJob& job = trace.jobs[i];
    for (WaitTally* tally : {&all, &by_queue[trace.queues[job.queue]], &by_gpus[job.gpus]}) {
      tally->add(job, results[i]);
    }
  }
  const Instant last_end = std::ranges::max(results, {}, &ReplayedJob::ended).ended;
  ReplaySummary summary{.makespan = last_end - trace.jobs.front().submitted};
  const double on_offer = to_seconds(summary.makespan) * cluster.nodes * cluster.gpus_per_node;
  summary.all = all.figures(on_offer);
  for (auto& [queue, tally] : by_queue) summary.by_queue[queue] = tally.figures(on_offer);
  for (auto& [gpus, tally] : by_gpus) summary.by_gpus[gpus] = tally.figures(on_offer);
  return summary;
}

}  // namespace covey
