#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"

namespace covey {

struct ExitStatus {
  int code = 0;
  int signal = 0;

  bool ok() const { return code == 0 && signal == 0; }
  int shell_code() const { return signal != 0 ? 128 + signal : code; }
};

struct Program {
  Strings argv;
  Strings environment;  // NAME=value. Its PATH is searched for argv[0].
  std::string workdir;  // Empty: the caller's.
  // These become descriptors 0, 1, 2 and so on. -1 is /dev/null.
  std::vector<int> descriptors{-1, -1, -1};
  bool detached = false;   // It gets a session of its own, and outlives the caller.
  std::string executable;  // Empty: found from argv[0].
  // It stays in the caller's process group, so it may read the terminal, and Ctrl-C reaches it.
  bool shares_group = false;
};

// Its exit code is the one that a shell would give: 127 for a missing program, otherwise 126.
class SpawnError : public Error {
 public:
  using Error::Error;
};

// Starts a program with default signal handling, as a rule as the leader of a new process group.
// The kernel kills it if the caller dies, unless it is detached.
pid_t spawn(const Program& program);

// Replaces this process. argv[0] is a path. Throws Error.
[[noreturn]] void replace_with(const Strings& argv);

// `path` is a PATH value. Relative entries start at `workdir`.
std::optional<std::string> find_program(const std::string& name, std::string_view path,
                                        const std::string& workdir = {});

// Runs `body` in a copy of this process, which keeps only the descriptors in `keep`, has /dev/null
// for the standard ones, and exits with what `body` returns. `name` shows in ps and top.
pid_t fork_process(const std::string& name, const std::vector<int>& keep,
                   const std::function<int()>& body);

struct Reaped {
  pid_t pid;
  ExitStatus status;
};
// A child that has ended, without waiting. -1 is any child.
std::optional<Reaped> try_reap(pid_t pid = -1);
ExitStatus wait_for(pid_t pid);
// Waits for the child that `start` returns, and passes `signals` on to it. They stay blocked, as
// does SIGUSR1 or SIGUSR2 if it is not among them.
ExitStatus wait_relaying(std::initializer_list<int> signals, const std::function<pid_t()>& start);
bool has_children();

// Lifts the limit on open files for this process. What it spawns gets the limit as it was.
void raise_open_file_limit();

}  // namespace covey
