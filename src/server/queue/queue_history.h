#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>

#include "server/queue/dispatcher.h"

namespace covey {

// How each queue's use has compared with its share over the last day. It is not stored.
class QueueHistory {
 public:
  // Never returns. It wakes for the jobs' events, and at most once a second.
  void follow(Dispatcher& dispatcher, EventLog& events, const Amount& capacity);

  void note(const std::vector<QueueReport>& reports, const Amount& capacity, Instant at);

  // Each point holds until the next. The first is at `since`, if the history goes back as far.
  Json points_of(const std::string& queue, Instant since);

 private:
  struct Load {
    std::optional<double> use;    // The largest fraction that it holds of any resource.
    std::optional<double> share;  // Neither is known on a cluster.
    int64_t running = 0;
    int64_t waiting = 0;
    bool operator==(const Load&) const = default;
  };

  std::mutex mutex_;
  std::map<std::string, std::deque<std::pair<Instant, Load>>> points_;
};

}  // namespace covey
