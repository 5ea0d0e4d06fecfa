#include "runtime/link/gate.h"

#include <sys/socket.h>

#include <csignal>
#include <list>
#include <unordered_set>

#include "base/json.h"
#include "runtime/link/far_shell.h"
#include "runtime/link/file_transfer.h"
#include "runtime/link/remote_agent.h"
#include "runtime/link/tunnel.h"
#include "runtime/protocol/link_messages.h"
#include "system/os/event_loop.h"
#include "system/os/process.h"
#include "system/os/process_tree.h"

namespace covey {
namespace {

constexpr size_t kMostVisitors = 2048;

// A visit ends by itself, and a replica that is being stopped or signalled may need it to.
void ignore_signals_for_the_job() {
  for (const int number : {SIGTERM, SIGUSR1, SIGUSR2}) (void)signal(number, SIG_IGN);
}

// An agent takes the socket over.
int serve_request(Fd& visitor, const GateTerms& terms) {
  try {
    Json request = read_frame(visitor.get());
    if (request["type"] == "agent") return serve_agent(std::move(visitor), request);
    ignore_signals_for_the_job();
    request = serve_files(visitor, std::move(request));
    if (request.is_null()) return kExitSuccess;
    if (request["type"] == "shell") {
      serve_shell(visitor, request);
    } else if (terms.serve_other) {
      return terms.serve_other(visitor, request);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the visitor has left.
  }
  return kExitSuccess;
}

int serve_visitor(Fd connection, const GateTerms& terms) {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  Tunnel tunnel;
  try {
    tunnel = open_tunnel(std::move(connection), PskSession::Side::kListening, terms.key);
  } catch (const Error&) {
    return kExitSuccess;  // A stranger.
  }
  if (const int code = serve_request(tunnel.socket, terms); code != kExitSuccess) return code;
  ignore_signals_for_the_job();
  // Closing would not do, since a shell's thread may still be reading.
  if (tunnel.socket) shutdown(tunnel.socket.get(), SHUT_RDWR);
  // Also for as long as another process uses the socket that it has been handed.
  tunnel.closed.wait();
  return kExitSuccess;
}

// Forks a process for each visitor that has the job's key, so that no visitor holds up another.
class Gate {
 public:
  Gate(std::vector<Fd> listeners, GateTerms terms)
      : terms_(std::move(terms)),
        signals_(loop_, {SIGCHLD, SIGTERM, SIGUSR1, SIGUSR2},
                 [this](int signal, int) { on_signal(signal); }) {
    for (Fd& listener : listeners) await_visitor(watches_.emplace_back(loop_, std::move(listener)));
    if (terms_.lifeline) {
      FdWatch& lifeline = watches_.emplace_back(loop_, std::move(terms_.lifeline));
      lifeline.when_readable([this, &lifeline] {
        char word = 0;
        if (read(lifeline.fd(), &word, 1) == 1) loop_.stop();
        // Its supervisor has died, and the next one may be counting on it already.
        terms_.patience = kRemoteHoldTime;
        count_down();
      });
    }
    count_down();
  }

  int run() {
    loop_.run();
    return exit_code_;
  }

 private:
  void await_visitor(FdWatch& listener) {
    listener.when_readable([this, &listener] {
      Fd visitor(accept4(listener.fd(), nullptr, nullptr, SOCK_CLOEXEC));
      if (visitor && visitors_.size() < kMostVisitors) {
        visitors_.insert(fork_process("covey-gate", {visitor.get()},
                                      [&] { return serve_visitor(std::move(visitor), terms_); }));
      }
      await_visitor(listener);
    });
  }

  void on_signal(int signal) {
    if (signal == SIGTERM) {
      is_closing_ = true;
      for (const pid_t visitor : visitors_) kill(visitor, SIGTERM);
    }
    if (signal == SIGUSR1 || signal == SIGUSR2) pass_to_agents(signal);
    while (const auto ended = try_reap()) {
      if (visitors_.erase(ended->pid) == 0) continue;
      if (ended->status.code == kExitUnavailable) give_up();
      // It may have had an agent under it.
      if (ended->status.signal != 0) kill_descendants(visitors_);
    }
    if (is_closing_ && visitors_.empty()) loop_.stop();
    count_down();
  }

  // A cluster may signal only the process that it started.
  void pass_to_agents(int signal) const {
    for (const Descendant& process : descendants()) {
      if (process.name == "covey-agent" && visitors_.contains(process.parent))
        kill(process.pid, signal);
    }
  }

  void count_down() {
    if (!terms_.patience) return;
    idle_.set(*terms_.patience, [this] {
      if (visitors_.empty()) give_up();
    });
  }

  void give_up() {
    exit_code_ = kExitUnavailable;
    loop_.stop();
  }

  GateTerms terms_;
  EventLoop loop_;
  SignalWatch signals_;
  Countdown idle_{loop_};
  std::list<FdWatch> watches_;
  std::unordered_set<pid_t> visitors_;
  int exit_code_ = kExitSuccess;
  bool is_closing_ = false;
};

}  // namespace

int keep_gate(std::vector<Fd> listeners, GateTerms terms) {
  adopt_orphans();
  PskSession::prepare();
  const int code = Gate(std::move(listeners), std::move(terms)).run();
  if (has_children()) kill_descendants();
  return code;
}

}  // namespace covey
