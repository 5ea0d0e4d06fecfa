#include "server/queue/queue_history.h"

#include <algorithm>
#include <thread>

#include "base/json.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr Duration kHistorySpan = std::chrono::hours(24);
constexpr size_t kMostHistoryPoints = 4000;

// By weight among the queues that have jobs, and within its guarantee and its ceiling.
double fair_share(const QueueTerms& terms, const std::vector<QueueReport>& reports,
                  const Amount& capacity) {
  double weights = terms.weight;
  for (const auto& [other, usage] : reports) {
    if (other.uses_this_machine() && other.terms.name != terms.name &&
        usage.running + usage.waiting > 0)
      weights += other.terms.weight;
  }
  return std::min(std::max(terms.weight / weights, dominant_share(terms.guarantee, capacity)),
                  dominant_share(least(terms.ceiling, capacity), capacity));
}

}  // namespace

void QueueHistory::follow(Dispatcher& dispatcher, EventLog& events, const Amount& capacity) {
  for (;;) {
    const int64_t seen = events.last_number();
    note(dispatcher.queues(), capacity, now());
    std::this_thread::sleep_for(std::chrono::seconds(1));
    // An elastic job's loans make no event.
    events.await_after(seen, std::chrono::seconds(30));
  }
}

void QueueHistory::note(const std::vector<QueueReport>& reports, const Amount& capacity,
                        Instant at) {
  const std::scoped_lock lock(mutex_);
  auto earlier = std::exchange(points_, {});
  for (const auto& [queue, usage] : reports) {
    Load load{.running = usage.running, .waiting = usage.waiting};
    if (queue.uses_this_machine()) {
      load.use = dominant_share(usage.used, capacity);
      load.share = fair_share(queue.terms, reports, capacity);
    }
    auto& points = points_[queue.terms.name] = std::move(earlier[queue.terms.name]);
    if (points.empty() || points.back().second != load) points.emplace_back(at, load);
    while (points.size() > 1 && points[1].first < at - kHistorySpan) points.pop_front();
    if (points.size() < kMostHistoryPoints) continue;
    // The older half gives up every other point.
    size_t index = 0;
    std::erase_if(points, [&](const auto&) {
      ++index;
      return index < kMostHistoryPoints / 2 && index % 2 == 0;
    });
  }
}

Json QueueHistory::points_of(const std::string& queue, Instant since) {
  const std::scoped_lock lock(mutex_);
  Json json = Json::array();
  const auto found = points_.find(queue);
  if (found == points_.end()) return json;
  const auto& points = found->second;
  for (size_t i = 0; i < points.size(); ++i) {
    if (i + 1 < points.size() && points[i + 1].first <= since) continue;
    const auto& [at, load] = points[i];
    json.push_back({{"time", format_instant(std::max(at, since))},
                    {"use", load.use},
                    {"share", load.share},
                    {"running", load.running},
                    {"waiting", load.waiting}});
  }
  return json;
}

}  // namespace covey
