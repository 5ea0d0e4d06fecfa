#include "runtime/agent/agent.h"

#include <csignal>

#include "base/json.h"
#include "base/overloaded.h"
#include "runtime/agent/replica.h"
#include "system/os/capture.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

class Agent {
 public:
  explicit Agent(Fd connection)
      : supervisor_(
            loop_, std::move(connection), [this](const Json& header, auto) { obey(header); },
            [this] {
              may_stay_ = false;
              replica_->kill_all();
            }),
        signals_(loop_, {SIGCHLD, SIGTERM, SIGUSR1, SIGUSR2},
                 [this](int signal, int sender) { on_signal(signal, sender); }) {
    supervisor_.on_drained([this] {
      replica_->resume_reading();
      if (warm_) warm_->resume_reading();
    });
    expect_launch();
  }

  void run() {
    loop_.run();
    replica_.reset();
    warm_.reset();
    supervisor_.finish();
  }

 private:
  void expect_launch() {
    replica_.reset();
    replica_ = std::make_unique<AgentReplica>(loop_, supervisor_, warm_,
                                              [this] { ending_.set({}, [this] { end_run(); }); });
  }

  void end_run() {
    replica_->wind_up();
    if (!may_stay_ || !warm_ || warm_->pid() == 0) {
      loop_.stop();
      return;
    }
    is_idle_ = true;
    expect_launch();
    supervisor_.send(encode(AgentReport{Idle{}}));
  }

  void obey(const Json& header) {
    auto order = decode_order(header);
    // What was meant for the last run may cross the news that it is over.
    if (!order || (is_idle_ && !std::holds_alternative<LaunchReplica>(*order))) return;
    std::visit(Overloaded{[this](LaunchReplica& launch) {
                            is_idle_ = false;
                            may_stay_ = launch.may_stay;
                            replica_->launch(std::move(launch));
                          },
                          [this](const Terminate&) { replica_->terminate(); },
                          [this](const Kill&) { replica_->kill_all(); },
                          [this](const PassSignal& pass) { replica_->pass_signal(pass.signal); },
                          [this](const Inquire& inquiry) { replica_->inquire(inquiry); }},
               *order);
  }

  void on_signal(int signal, int sender) {
    if (signal == SIGCHLD) {
      replica_->reap(sender);
    } else if (signal != SIGTERM) {
      replica_->pass_signal(signal);
    } else {
      may_stay_ = false;
      is_idle_ ? replica_->kill_all() : replica_->ask_commands_to_stop();
    }
  }

  EventLoop loop_;
  Channel supervisor_;
  SignalWatch signals_;
  Countdown ending_{loop_};
  std::optional<WarmParent> warm_;
  std::unique_ptr<AgentReplica> replica_;
  bool may_stay_ = false;
  bool is_idle_ = false;
};

}  // namespace

void remove_containers(const Strings& cleanup) {
  if (cleanup.empty()) return;
  try {
    capture({cleanup, current_environment()}, {}, {std::chrono::seconds(30), size_t{1} << 20U});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // There is nothing further to try.
  }
}

std::pair<pid_t, Fd> fork_agent_process(const std::string& name, std::vector<int> kept) {
  auto [ours, theirs] = make_socket_pair();
  kept.push_back(theirs.get());
  const pid_t pid = fork_process(name, kept, [&supervisor = theirs] {
    adopt_orphans();
    Agent(std::move(supervisor)).run();
    return kExitSuccess;
  });
  return {pid, std::move(ours)};
}

}  // namespace covey
