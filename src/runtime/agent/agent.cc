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

// Joins an Uplink to the runs of a replica, one after the other.
class Agent {
 public:
  Agent(Fd connection, AgentTerms terms)
      : is_remote_(terms.link.is_remote),
        supervisor_(loop_, terms.link,
                    {[this](AgentOrder& order) { obey(order); },
                     [this] {
                       replica_->resume_reading();
                       if (warm_) warm_->resume_reading();
                     },
                     [this] { loop_.stop(); }}),
        signals_(loop_, {SIGCHLD, SIGTERM, SIGUSR1, SIGUSR2},
                 [this](int signal, int sender) { on_signal(signal, sender); }) {
    expect_launch();
    supervisor_.accept(wire_to_supervisor(loop_, std::move(connection)));
    if (terms.listener) {
      become_peer(terms.listener);
      await_supervisor(listener_.emplace(loop_, std::move(terms.listener)));
    }
    if (terms.owner >= 0)
      owner_.emplace(loop_, Fd(terms.owner)).when_readable([this] { supervisor_.stop_holding(); });
  }

  int run() {
    loop_.run();
    replica_.reset();
    warm_.reset();
    listener_.reset();
    return supervisor_.has_given_up() ? kExitUnavailable : kExitSuccess;
  }

 private:
  void await_supervisor(FdWatch& listener) {
    listener.when_readable([this, &listener] {
      std::vector<Fd> connections;
      if (Fd caller = accept_own_user(listener.fd()); caller && is_remote_) {
        connections = receive_descriptors(caller.get());
      } else if (caller) {
        connections.push_back(std::move(caller));
      }
      for (Fd& connection : connections)
        supervisor_.accept(wire_to_supervisor(loop_, std::move(connection)));
      await_supervisor(listener);
    });
  }

  void expect_launch() {
    replica_.reset();
    replica_ = std::make_unique<AgentReplica>(loop_, supervisor_, warm_,
                                              [this] { ending_.set({}, [this] { end_run(); }); });
  }

  void end_run() {
    replica_->wind_up();
    const bool can_stay = may_stay_ && warm_ && warm_->pid() != 0;
    is_running_ = false;
    expect_launch();
    if (!can_stay) warm_.reset();
    supervisor_.end_run(can_stay);
  }

  void obey(AgentOrder& order) {
    std::visit(Overloaded{[this](LaunchReplica& launch) {
                            is_running_ = true;
                            may_stay_ = launch.may_stay;
                            replica_->launch(std::move(launch));
                          },
                          [this](const Terminate&) { replica_->terminate(); },
                          [this](const Kill&) { replica_->kill_all(); },
                          [this](const PassSignal& pass) { replica_->pass_signal(pass.signal); },
                          [this](const Inquire& inquiry) { replica_->inquire(inquiry); },
                          [](const Release&) {}},
               order);
  }

  void on_signal(int signal, int sender) {
    if (signal == SIGCHLD) {
      replica_->reap(sender);
    } else if (signal != SIGTERM) {
      replica_->pass_signal(signal);
    } else if (is_remote_ || !is_running_) {
      if (!std::exchange(is_evicted_, true)) supervisor_.evict();
    } else {
      may_stay_ = false;
      replica_->ask_commands_to_stop();
    }
  }

  EventLoop loop_;
  bool is_remote_;
  Uplink supervisor_;
  SignalWatch signals_;
  Countdown ending_{loop_};
  std::optional<FdWatch> listener_;
  std::optional<FdWatch> owner_;
  std::optional<WarmParent> warm_;
  std::unique_ptr<AgentReplica> replica_;
  bool may_stay_ = false;
  bool is_running_ = false;
  bool is_evicted_ = false;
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

pid_t fork_agent_process(const std::string& name, Fd supervisor, AgentTerms terms) {
  const std::vector kept{supervisor.get(), terms.listener.get(), terms.owner,
                         terms.has_input ? STDIN_FILENO : -1};
  return fork_process(name, kept, [&] {
    adopt_orphans();
    terms.link.pid = getpid();
    return Agent(std::move(supervisor), std::move(terms)).run();
  });
}

}  // namespace covey
