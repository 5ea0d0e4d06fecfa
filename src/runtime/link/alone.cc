#include "runtime/link/alone.h"

#include <unistd.h>
#include <csignal>
#include "base/error.h"
#include "runtime/agent/agent.h"
#include "runtime/link/agent_link.h"
#include "runtime/logs/log_printer.h"
#include "system/os/event_loop.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Stands in for a supervisor: it prints the output, and stops the replica at its first outcome.
class LoneReplica final : TargetListener {
 public:
  explicit LoneReplica(Fd agent)
      : socket_(std::move(agent)),
        link_(loop_, *this, {[this](bool, const auto& done) {
                done(socket_
                         ? Dialled{.wire = wire_to_agent(loop_, std::move(socket_)), .is_new = true}
                         : Dialled{.is_absent = true});
              }},
              new_run({.attempt = 1}), {[this](AgentEnd) { loop_.stop(); }}) {}

  int run(const LaunchReplica& launch) {
    const SignalWatch signals(loop_, {SIGTERM}, [this](int, int) { stop_with(128 + SIGTERM); });
    link_.send(launch);
    loop_.run();
    link_.release();
    printer_.finish();
    return code_.value_or(kExitFault);
  }

 private:
  void stop_with(int exit_code) {
    if (!code_) code_ = exit_code;
    link_.send(Terminate{});
  }

  void on_event(Event event) override {
    if (std::holds_alternative<ReplicaSucceeded>(event)) stop_with(kExitSuccess);
    const auto* failed = std::get_if<ReplicaFailed>(&event);
    if (failed == nullptr || code_ || failed->failure.cause == Cause::kNodeLost) return;
    write_all(STDERR_FILENO, "covey: " + describe(failed->failure) + "\n");
    stop_with(std::max(failed->failure.shell_code(), 1));
    grace_.set(std::chrono::seconds(10), [this] { link_.send(Kill{}); });
  }

  void on_output(const Output& source, std::string_view bytes) override {
    printer_.feed(source, bytes, now());
    printer_.flush();
  }

  void on_findings(const Findings& /*findings*/) override {}
  void on_agent_found(const ReplicaRun& /*run*/) override {}
  int generation() const override { return 0; }
  uint64_t stored_earlier(const Output& /*source*/) override { return 0; }

  EventLoop loop_;
  Fd socket_;
  AgentLink link_;
  Countdown grace_{loop_};
  LogPrinter printer_{{{STDOUT_FILENO}, {STDERR_FILENO}, {STDERR_FILENO}},
                      [](int fd, std::string_view text) { write_all(fd, text); }};
  std::optional<int> code_;
};

}  // namespace

int run_replica_alone(const LaunchReplica& launch) {
  auto [ours, theirs] = make_socket_pair();
  fork_agent_process("covey-agent", std::move(theirs), {{.hold_time = {}}});
  return LoneReplica(std::move(ours)).run(launch);
}

}  // namespace covey
