#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"

namespace covey {

struct JobEvent {
  std::string id;
  std::string name;
  std::string queue;
  std::string owner;
  std::string state;  // A job's state, or "Removed".
  int attempt = 0;
  Instant at;
  int64_t number = 0;
};

// The latest changes of jobs, for any number of threads to follow. It is not stored: numbers start
// from the clock, so one from an earlier server shows as a gap.
class EventLog {
 public:
  EventLog();

  void publish(JobEvent event);
  int64_t last_number();

  // The events after `number`, once there is one or `patience` has passed. Absent after a gap.
  std::optional<std::vector<JobEvent>> await_after(int64_t number, Duration patience);

  // True as soon as the job may have changed after `number`; false when `patience` has passed.
  bool await_change_of(const std::string& id, int64_t number, Duration patience);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<JobEvent> events_;
  int64_t last_;
};

}  // namespace covey
