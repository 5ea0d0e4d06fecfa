// A library that Covey preloads into its own srun commands, so that they do not hear the signals
// that Slurm sends to a job's processes. srun answers SIGTERM by killing its step, and takes the
// signal even where it was blocked or ignored: with sigwait() before Slurm 26.05, and then with a
// handler.
//
// It is linked to nothing, so it fits any release of glibc. Before 2.34, that rules out dlsym().

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>

extern "C" int real_sigaction(int, const struct sigaction*, struct sigaction*) noexcept
    __asm__("__sigaction");
// Null in a program that is not one of Slurm's.
extern "C" [[gnu::weak]] void slurm_api_version();

namespace {

bool is_for_the_ranks(int signal) {
  return signal == SIGTERM || signal == SIGUSR1 || signal == SIGUSR2;
}

// The tasks get LD_PRELOAD as it was. A site's wrapper script keeps it, for the real srun.
[[gnu::constructor]] void leave_environment() {
  const char* libraries = getenv("LD_PRELOAD");
  if (libraries == nullptr || slurm_api_version == nullptr) return;
  if (const char* others = strchr(libraries, ':')) {
    setenv("LD_PRELOAD", others + 1, 1);
  } else {
    unsetenv("LD_PRELOAD");
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int sigwait(const sigset_t* set, int* signal) {
  while (true) {
    *signal = sigwaitinfo(set, nullptr);
    if (*signal < 0 && errno != EINTR) return errno;
    if (*signal > 0 && !is_for_the_ranks(*signal)) return 0;
  }
}

extern "C" int sigaction(int signal, const struct sigaction* action,
                         struct sigaction* before) noexcept {
  struct sigaction ignoring{};
  ignoring.sa_handler = SIG_IGN;
  if (action != nullptr && is_for_the_ranks(signal)) action = &ignoring;
  return real_sigaction(signal, action, before);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
