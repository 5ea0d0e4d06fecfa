#pragma once

// The agent's end of probe/sitecustomize.py, which each Python process of the replica loads.

#include <sys/types.h>

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "core/diagnosis/symptoms.h"
#include "core/lifecycle/world.h"
#include "system/os/event_loop.h"

namespace covey {

// One Python process.
struct Probe {
  pid_t pid = 0;
  pid_t parent = 0;
  size_t origin = 0;  // The agent's process that it is, or is under.
  // The same, if it is the outermost Python there, or of one rank under a launcher.
  std::optional<size_t> child;
  std::optional<int> rank;
  std::optional<Raised> raised;
  int exit_code = 0;                // That it gave to sys.exit().
  std::optional<Instant> ended_at;  // When its script raised, or ended.
  bool is_finalizing = false;       // Only its libraries' own farewells are left.
  std::string dump;                 // What it has written of its stack.
  std::string unread;
  std::unique_ptr<FdWatch> connection;  // Null once that has closed.

  bool has_framework = false;
  bool is_wrapper = false;  // It only starts others, and ends when they have.
  bool is_launcher = false;
  bool vouches = false;  // As in Membership.
  int spawned = 0;       // How many processes it has given to mp.spawn.
  std::optional<Membership> world;
  bool has_joined = false;  // A world that was right.

  bool has_failed() const { return raised || exit_code != 0; }
  bool is_running() const;
  void become_wrapper();
  // Each question gets one.
  void answer(const std::string& text) const;
};

class Probes {
 public:
  struct Handlers {
    std::function<void(const Probe&)> on_failed;  // It must not act at once.
    // What is about the process's world: the words of its first line, and the rest.
    std::function<void(Probe&, const Strings& words, std::string_view text)> on_other;
  };

  // Throws Error.
  Probes(EventLoop& loop, std::string directory, Handlers handlers);

  const std::string& directory() const { return directory_; }
  // Makes a whole environment load the probe, unless it says COVEY_PROBE=off. Under `may_wait`,
  // a Python that the agent did not start itself asks before it goes on.
  void plant_in(Strings& environment, size_t child, bool may_wait) const;

  // Reads what has come and not been heard yet.
  void catch_up();
  std::vector<const Probe*> of(size_t child) const;
  const std::list<Probe>& all() const { return probes_; }
  Probe* find(pid_t pid);
  // From its parent up.
  std::vector<Probe*> above(const Probe& probe);

  // The first under that child to have died of an exception, and not been restarted. Null if none
  // has.
  const Probe* first_to_raise(size_t child) const;
  std::optional<Instant> last_collective() const { return last_collective_; }

  // Calls back when each has a `dump`, or has had its chance.
  void take_stacks(Callback on_taken);

 private:
  void await_callers();
  void accept_callers();
  void await_news(Probe& probe);
  void read_news(Probe& probe);
  void hear(Probe& probe, std::string_view record);
  void note_end(Probe& probe, const Strings& words, std::string_view text);
  void greet(Probe& probe, const Strings& words);
  bool signal_the_silent(int signal) const;
  void await_stacks(int looks);

  EventLoop& loop_;
  std::string directory_;
  std::string address_;
  Handlers handlers_;
  FdWatch listener_;
  std::list<Probe> probes_;
  std::map<size_t, Probe> first_to_raise_;
  std::optional<Instant> last_collective_;
  Countdown pause_;
  Countdown patience_;
  std::vector<Callback> on_taken_;
};

// Writes one of the agent's Python files, unless it is there. Throws Error.
void provide_python_file(const std::string& path, std::string_view text);

}  // namespace covey
