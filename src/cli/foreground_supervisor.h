#pragma once

#include "runtime/supervisor/supervision.h"

namespace covey {

// The supervisors of a job that ends with its `covey run`, which alone replaces them.
//
// It holds the journal's lock between them, so that no other command takes the job for lost, and a
// pipe whose closing tells agents that no further supervisor will come.
class ForegroundSupervisor {
 public:
  using Fork = std::function<pid_t(Supervision)>;

  ForegroundSupervisor(Supervision first, Fork fork);

  // After the last one's connection has closed. Returns that to its successor, or none if it is to
  // have none.
  Fd replace();
  // False if the job may have left processes behind.
  bool await_exit();

 private:
  void start(Supervision supervision);

  JobDir dir_;
  Charter charter_;
  Fork fork_;
  Fd journal_;
  Pipe owner_ = make_pipe();
  pid_t pid_ = 0;
  bool has_crashed_ = false;
};

}  // namespace covey
