#include "server/rest/log_watch.h"

#include <algorithm>
#include <thread>

#include "runtime/job_dir.h"
#include "runtime/logs/log_gaps.h"
#include "runtime/logs/log_room.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {

void watch_ended_logs(const std::string& home, EventLog& events) {
  // For a disk that something else fills.
  constexpr Duration kLongestRest = std::chrono::minutes(10);
  open_log_room(home);
  const std::string jobs = home + "/jobs";
  const auto has_large_logs = [&](const JobEvent& event) {
    return exists(JobDir{jobs + "/" + event.id}.logs() + "/" + kGapsFile);
  };
  int64_t seen = events.last_number();
  for (Instant due = now() + kLongestRest;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
    const auto news = events.await_after(seen, kLongestRest);
    if (!news) seen = events.last_number();
    if (news && !news->empty()) seen = news->back().number;
    if (news && now() < due && std::ranges::none_of(*news, has_large_logs)) continue;
    const Instant start = now();
    limit_ended_logs(home);
    // A store of many jobs must not keep a core busy.
    std::this_thread::sleep_for(std::min<Duration>(10 * (now() - start), std::chrono::minutes(1)));
    due = now() + kLongestRest;
  }
}

}  // namespace covey
