#pragma once

// A job's journal: one JSON line for each event, and at the end a line with the final state, so
// that a finished job reads the same whatever a later release makes of its events.
//
// The writer holds a lock for as long as it lives. A journal with no final state and no lock is
// one whose supervisor died.

#include <string>

#include "lifecycle/lifecycle.h"
#include "os/fd.h"
#include "store/job_dir.h"

namespace covey {

class Journal {
 public:
  // Creates the journal, or takes over one without a writer. The lock passes to a fork.
  explicit Journal(const JobDir& dir);

  // What the disk refuses is kept, and written with the next line.
  void append(const Event& event, Instant at);
  void finish(const State& state);

  int fd() const { return fd_.get(); }

 private:
  void write_line(const Json& line);

  Fd fd_;
  std::string unwritten_;
};

struct Replay {
  State state;
  bool supervisor_died = false;  // And this replay is the first to have noticed.
};

// A line that was cut short is ignored. If the supervisor died, the job is ended here.
Replay replay_journal(const JobDir& dir, const Charter& charter);

}  // namespace covey
