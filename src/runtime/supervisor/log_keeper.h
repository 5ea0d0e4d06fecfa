#pragma once

#include <string_view>

#include "runtime/logs/log_writer.h"
#include "runtime/supervisor/clients.h"

namespace covey {

// Stores a job's output and tells its followers, for a supervisor or a deputy.
//
// While the disk refuses output, followers are sent it directly, and storing is tried again now and
// then. Large logs are checked against the disk's room even while the job prints nothing.
class LogKeeper {
 public:
  LogKeeper(EventLoop& loop, const JobDir& dir, const Strings& metric_patterns, Clients& clients)
      : dir_(dir), writer_(dir, metric_patterns), clients_(clients), timer_(loop) {}

  void store(const Output& source, std::string_view bytes, Instant at);
  void store_gap(const LogGap& gap);

  // Around Journal::finish, which gives back room that is enough for the job's last lines.
  void before_outcome();
  void after_outcome();

 private:
  void watch_disk();

  JobDir dir_;
  LogWriter writer_;
  Clients& clients_;
  Countdown timer_;
  Instant next_try_;
  bool is_watching_ = false;
  bool has_warned_ = false;
};

}  // namespace covey
