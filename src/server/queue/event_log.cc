#include "server/queue/event_log.h"

#include <algorithm>
#include <utility>

#include "system/os/system.h"

namespace covey {

EventLog::EventLog() : last_(now().time_since_epoch().count()) {}

void EventLog::publish(JobEvent event) {
  constexpr size_t kEventsKept = 10'000;
  {
    const std::scoped_lock lock(mutex_);
    event.at = now();
    event.number = ++last_;
    if (events_.size() == kEventsKept) events_.pop_front();
    events_.push_back(std::move(event));
  }
  changed_.notify_all();
}

int64_t EventLog::last_number() {
  const std::scoped_lock lock(mutex_);
  return last_;
}

std::optional<std::vector<JobEvent>> EventLog::await_after(int64_t number, Duration patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return last_ != number; });
  if (number > last_ || number < last_ - std::ssize(events_)) return std::nullopt;
  return std::vector(events_.end() - (last_ - number), events_.end());
}

bool EventLog::await_change_of(const std::string& id, int64_t number, Duration patience) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, patience, [&] {
    const int64_t fresh = last_ - std::exchange(number, last_);
    return fresh > std::ssize(events_) ||
           std::any_of(events_.end() - fresh, events_.end(),
                       [&](const JobEvent& event) { return event.id == id; });
  });
}

}  // namespace covey
