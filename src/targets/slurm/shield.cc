#include "targets/slurm/shield.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"

// programs/srun_shield.cc. A sanitized build does without it.
extern "C" [[gnu::weak]] const char covey_shield_begin[], covey_shield_end[];

namespace covey {
namespace {

constexpr const char* kWithTasks = "with-tasks";

Strings under_shield(const std::string& executable, const char* mode, const Strings& srun) {
  Strings argv{executable, "__srun", mode};
  argv.insert(argv.end(), srun.begin(), srun.end());
  return argv;
}

// The library takes itself out of the variable again, before srun exports that to its tasks.
Fd preload_shield() {
  if (covey_shield_begin == nullptr) return {};
  Fd library = memory_file({covey_shield_begin, covey_shield_end});
  fcntl(library.get(), F_SETFD, 0);
  const std::string others = get_env("LD_PRELOAD") ? ":" + get_env("LD_PRELOAD").value_or("") : "";
  setenv("LD_PRELOAD", format("/proc/{}/fd/{}{}", getpid(), library.get(), others).c_str(), 1);
  return library;
}

int wait_for_step(const Program& srun) {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : {SIGCHLD, SIGTERM, SIGUSR1, SIGUSR2}) sigaddset(&held, signal);
  sigprocmask(SIG_BLOCK, &held, nullptr);
  for (const pid_t child = spawn(srun);;) {
    if (const auto ended = try_reap(child)) return ended->status.shell_code();
    siginfo_t sent{};
    // srun takes SIGHUP as it would have taken SIGTERM.
    if (sigwaitinfo(&held, &sent) == SIGTERM && sent.si_pid == getppid()) kill(child, SIGHUP);
  }
}

}  // namespace

Strings shielded(const std::string& executable, const Strings& srun) {
  return under_shield(executable, "alone", srun);
}

Strings shielded_with_tasks(const std::string& executable, const Strings& srun) {
  return under_shield(executable, kWithTasks, srun);
}

int run_shielded(const Strings& words) {
  if (words.size() < 2) throw Error("__srun is not to be run by itself");
  Strings srun(words.begin() + 1, words.end());
  const auto path = find_program(srun.front(), get_env("PATH").value_or(""));
  if (!path) throw SpawnError(srun.front() + ": command not found", 127);
  srun.front() = *path;
  const Fd library = preload_shield();
  if (words.front() != kWithTasks) replace_with(srun);
  const auto task = std::find_if(srun.begin() + 1, srun.end(),
                                 [](const std::string& word) { return word.starts_with('/'); });
  srun.insert(task, {"/bin/sh", "-c", "trap '' TERM USR1 USR2; exec \"$@\"", "sh"});
  return wait_for_step(
      {srun, current_environment(), "", {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}});
}

}  // namespace covey
