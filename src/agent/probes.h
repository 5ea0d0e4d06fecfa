#pragma once

// The agent's end of sitecustomize.py, which each Python process of the replica loads.

#include <sys/types.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "diagnosis/symptoms.h"
#include "os/event_loop.h"

namespace covey {

// The outermost Python of one of the agent's processes, or of one rank under a launcher.
struct Probe {
  pid_t pid = 0;
  std::optional<size_t> child;  // Absent until it has said hello.
  std::optional<int> rank;
  std::optional<Raised> raised;
  int exit_code = 0;                // That it gave to sys.exit().
  std::optional<Instant> ended_at;  // When its script raised, or ended.
  std::string dump;                 // What it has written of its stack.
  std::string unread;
  std::unique_ptr<FdWatch> connection;  // Null once that has closed.

  bool has_failed() const { return raised || exit_code != 0; }
};

class Probes {
 public:
  // `on_failed` must not act at once. Throws Error.
  Probes(EventLoop& loop, std::string directory, std::function<void(const Probe&)> on_failed);

  const std::string& directory() const { return directory_; }
  // Makes a whole environment load the probe, unless it says COVEY_PROBE=off.
  void plant_in(Strings& environment, size_t child) const;

  // Reads what has come and not been heard yet.
  void catch_up();
  std::vector<const Probe*> of(size_t child) const;

  // Calls back when each has a `dump`, or has had its chance.
  void take_stacks(Callback on_taken);

 private:
  void await_callers();
  void accept_callers();
  void await_news(Probe& probe);
  void read_news(Probe& probe);
  void hear(Probe& probe, std::string_view record);
  void greet(Probe& probe, const Strings& words);
  bool signal_the_silent(int signal) const;
  void await_stacks(int looks);

  EventLoop& loop_;
  std::string directory_;
  std::string address_;
  std::function<void(const Probe&)> on_failed_;
  FdWatch listener_;
  std::list<Probe> probes_;
  Countdown pause_;
  Countdown patience_;
  std::vector<Callback> on_taken_;
};

// Writes one of the agent's Python files, unless it is there. Throws Error.
void provide_python_file(const std::string& path, std::string_view text);

}  // namespace covey
