#pragma once

// A job's journal: one JSON line for each event, and at the end a line with the final state, so
// that a finished job reads the same whatever a later release makes of its events.
//
// The writer holds a lock for as long as it lives. A journal with no final state and no lock is
// one whose supervisor died.
//
// An outcome is on the disk before anybody is told of it. The writer syncs when it finishes, and a
// reader that finds an end which the writer may not have synced does so itself. Other lines are not
// synced.

#include <string>
#include <vector>

#include "core/lifecycle/lifecycle.h"
#include "runtime/job_dir.h"
#include "system/os/fd.h"

namespace covey {

class Journal {
 public:
  // Creates the journal, or takes over one without a writer. The lock passes to a fork.
  explicit Journal(const JobDir& dir);

  // One that a server opened.
  explicit Journal(Fd inherited) : fd_(std::move(inherited)) {}

  // The events that follow apply to this state, whatever came before. False if it was not written.
  bool checkpoint(const State& state);

  // For one that another writer may have left in the middle of a line.
  void begin_line() { unwritten_ = "\n"; }

  // What the disk refuses is kept, and written with the next line.
  void append(const Event& event, Instant at);
  // For the event that ends the job, which nobody is to read before finish().
  void append_at_finish(const Event& event, Instant at);

  // Opens what is synced with the journal, unless that has been done. A supervisor that will run
  // as another user has to do so before.
  void open_directories(const JobDir& dir);
  // Waits until the journal, the job's record and their names are on the disk.
  bool sync();

  // Syncs the journal and lets go of it. A job that is only parked gets no final line. False if the
  // disk has not taken all of it.
  bool finish(const State& state);

  int fd() const { return fd_.get(); }

 private:
  void write_line(const Json& line);

  Fd fd_;
  std::vector<Fd> directories_;  // The job's own first.
  std::string unwritten_;
};

struct Replay {
  State state;
  bool supervisor_died = false;  // And this replay is the first to have noticed.
};

struct JournalReading {
  State state;
  bool supervised = false;
  bool complete = false;  // It has its final state.
  Instant last_event;
};

// A line that was cut short is ignored.
JournalReading read_journal(const JobDir& dir, const Charter& charter);
// Absent if it is missing or damaged.
std::optional<JournalReading> try_read_journal(const JobDir& dir, const Charter& charter);

// Whether it has its final state.
bool journal_is_complete(const JobDir& dir);

// For a job of `covey run`. If its supervisor died, the job is ended here.
Replay replay_journal(const JobDir& dir, const Charter& charter);

}  // namespace covey
