#include "cli/signal_relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>

#include "base/json.h"
#include "runtime/protocol/control_messages.h"

namespace covey {
namespace {

constexpr std::array kRelayed{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};

// A handler may not allocate, so the frames are made beforehand.
struct RelayState {
  volatile sig_atomic_t supervisor = -1;
  volatile sig_atomic_t interruption = 0;
  volatile sig_atomic_t last_ending = 0;  // The frame that was sent for it.
  std::array<std::string, NSIG> frames;
};
RelayState relay;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

void on_signal(int signal) {
  const int saved_errno = errno;
  const bool ends_job = signal != SIGUSR1 && signal != SIGUSR2;
  const bool insists = signal == SIGINT && relay.interruption != 0;
  const std::string& frame = relay.frames[static_cast<size_t>(insists ? SIGQUIT : signal)];
  if (ends_job && relay.last_ending != SIGQUIT) relay.last_ending = insists ? SIGQUIT : signal;
  if (ends_job && relay.interruption == 0) relay.interruption = signal;
  send(relay.supervisor, frame.data(), frame.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  errno = saved_errno;
}

sigset_t relayed_set() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : kRelayed) sigaddset(&set, signal);
  return set;
}

ControlRequest request_for(int signal) {
  if (signal == SIGUSR1 || signal == SIGUSR2) return PassSignal{signal};
  if (signal == SIGINT) return CancelRequested{"interrupted by Ctrl-C"};
  CancelRequested cancel{"its `covey run` got " + signal_name(signal)};
  if (signal == SIGQUIT) cancel.grace = Duration::zero();
  return cancel;
}

}  // namespace

SignalRelay::SignalRelay(int supervisor, bool detaches) {
  relay.supervisor = supervisor;
  const sigset_t set = relayed_set();
  for (const int signal : kRelayed) {
    append_frame(relay.frames.at(static_cast<size_t>(signal)), encode_request(request_for(signal)));
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (signal == SIGHUP && (detaches || action.sa_handler == SIG_IGN)) continue;  // nohup
    action.sa_handler = on_signal;
    action.sa_mask = set;
    action.sa_flags = 0;
    sigaction(signal, &action, nullptr);
  }
  release_signals();
}

SignalRelay::~SignalRelay() { relay.supervisor = -1; }

void SignalRelay::hold_signals() {
  const sigset_t set = relayed_set();
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

void SignalRelay::release_signals() {
  const sigset_t set = relayed_set();
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
}

void SignalRelay::repeat_interruption() {
  const std::string& frame = relay.frames.at(static_cast<size_t>(relay.last_ending));
  if (!frame.empty()) send(relay.supervisor, frame.data(), frame.size(), MSG_NOSIGNAL);
}

int SignalRelay::interruption() { return relay.interruption; }

bool SignalRelay::write(int fd, std::string_view text) {
  constexpr int kPatienceMs = 1000;
  while (!text.empty()) {
    const bool hurried = relay.interruption != 0;
    pollfd room{fd, POLLOUT, 0};
    if (hurried && poll(&room, 1, kPatienceMs) == 0) return false;
    // Room in a pipe promises only this much.
    const ssize_t written =
        ::write(fd, text.data(), hurried ? std::min<size_t>(text.size(), PIPE_BUF) : text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<size_t>(written));
    } else if (errno == EAGAIN) {
      poll(&room, 1, kPatienceMs);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

}  // namespace covey
