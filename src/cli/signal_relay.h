#pragma once

#include <string_view>

namespace covey {

// While it lives, signals to this process become requests to a supervisor: SIGINT, SIGTERM and
// SIGHUP cancel the job, a second Ctrl-C or SIGQUIT kills it at once, and SIGUSR1 and SIGUSR2 are
// passed on. They are sent from the handler, so they get through even while output is blocked.
class SignalRelay {
 public:
  // With `detaches`, SIGHUP only ends this process.
  SignalRelay(int supervisor, bool detaches);
  SignalRelay(const SignalRelay&) = delete;
  SignalRelay& operator=(const SignalRelay&) = delete;
  ~SignalRelay();

  // Keeps those signals waiting until a relay exists.
  static void hold_signals();
  static void release_signals();

  // The first signal that asked this process to end, or 0.
  static int interruption();
  // For a supervisor that has taken over.
  static void repeat_interruption();

  // Like write_all, but after an interruption it gives up on a reader that has stopped reading.
  static bool write(int fd, std::string_view text);
};

}  // namespace covey
