// How an AgentReplica signals its processes, and ends them.

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/json.h"
#include "core/lifecycle/charter.h"
#include "runtime/agent/agent.h"
#include "runtime/agent/replica.h"
#include "system/os/process_tree.h"
#include "system/os/system.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// Looking for strays is costly on some kernels, so those that can go at once get time to.
constexpr Duration kSettleTime = 50ms;
// For a process that is exiting anyway, whose exit code may explain the others' failures.
constexpr Duration kTimeToLeave = 2s;

}  // namespace

// Those of the role, and under a remote shell whatever that has started.
std::vector<CommandProcesses> AgentReplica::commands() {
  if (succeeded_) return {};
  if (probes_) probes_->catch_up();
  const auto is_command = [this](pid_t pid) {
    if (const auto own = by_pid_.find(pid); own != by_pid_.end())
      return is_main(children_[own->second].order().kind) && !leaving_.contains(own->second);
    const Probe* orphan = probes_ ? probes_->find(pid) : nullptr;
    return command_socket_ || (orphan != nullptr && orphan->has_joined);
  };
  const std::vector<Descendant> processes = descendants(spared());
  std::vector<pid_t> roots;
  for (const Descendant& process : processes) {
    if (process.parent == getpid() && is_command(process.pid)) roots.push_back(process.pid);
  }
  if (order_.cleanup.empty())
    return sort_processes(roots, processes, probes_ ? &*probes_ : nullptr);
  // A container engine passes the signal on.
  std::vector<CommandProcesses> engines;
  engines.reserve(roots.size());
  for (const pid_t root : roots) engines.push_back({.root = root, .trainers = {root}});
  return engines;
}

void AgentReplica::pass_signal(int signal) {
  for (const CommandProcesses& command : commands()) {
    for (const auto* kind : {&command.trainers, &command.shells}) {
      for (const pid_t pid : *kind) {
        const bool is_alone = kind == &command.trainers && by_pid_.contains(pid);
        if (is_alone || awaits_signal(pid, signal)) kill(pid, signal);
      }
    }
  }
}

void AgentReplica::ask_commands_to_stop() {
  for (CommandProcesses& command : commands()) {
    signalled_groups_.insert(command.root);
    stop_.begin(std::move(command));
  }
}

void AgentReplica::answer_launchers() {
  std::erase_if(held_launchers_, [this](pid_t pid) {
    if (stop_.awaits_trainers_beside(pid)) return false;
    if (const Probe* launcher = probes_.value().find(pid)) launcher->answer("");
    return true;
  });
}

// Sidecars and helpers come last.
void AgentReplica::on_stop_progress() {
  answer_launchers();
  if (!stop_.is_over() || !std::exchange(awaits_trainers_, false)) return;
  signal_groups(SIGTERM);
  countdown_.set(kSettleTime, [this] { terminate_strays(); });
}

void AgentReplica::signal_groups(int signal) {
  // Without mpirun, the ranks of other replicas could not finish saving. It ends when they have.
  const bool has_all_ranks = std::ranges::none_of(children_, [](const Child& child) {
    return child.order().kind == ProcessKind::kHeld && child.pid() == 0;
  });
  for (const Child& child : children_) {
    if (!child.running()) continue;
    const bool is_new = signalled_groups_.insert(child.pid()).second;
    const bool is_needed = child.order().kind == ProcessKind::kLauncher && has_all_ranks &&
                           order_.world && order_.world->nodes > 1 && !succeeded_;
    if (signal == SIGTERM && (!is_new || is_needed)) continue;
    kill(-child.pid(), signal);
    kill(-child.pid(), SIGCONT);
  }
}

void AgentReplica::terminate() {
  meter_.reset();
  checks_.clear();
  reap(0);
  if (std::exchange(stopping_, true)) return;
  report_pending_failures();
  if (leaving_.empty()) {
    terminate_rest();
  } else {
    ask_commands_to_stop();
    countdown_.set(kTimeToLeave, [this] { terminate_rest(); });
  }
  end_if_empty();
}

void AgentReplica::terminate_rest() {
  const std::unordered_set<size_t> slow = std::exchange(leaving_, {});
  for (const size_t index : slow) {
    report_failure(index, {.cause = Cause::kExit,
                           .at = evidence_of(index).left_at().value_or(now()),
                           .detail = kLeftEarly,
                           .lines = children_[index].last_lines(),
                           .guilt = Guilt::kSuspect});
  }
  ask_commands_to_stop();
  awaits_trainers_ = true;
  on_stop_progress();
}

std::unordered_set<pid_t> AgentReplica::spared() const {
  return warm_ && warm_->pid() != 0 ? std::unordered_set{-warm_->pid()}
                                    : std::unordered_set<pid_t>();
}

void AgentReplica::terminate_strays() {
  // A container engine hangs if its monitor is stopped under it.
  for (const Descendant& process :
       order_.cleanup.empty() ? descendants(spared()) : std::vector<Descendant>()) {
    if (!signalled_groups_.contains(process.group)) kill(process.pid, SIGTERM);
  }
  await_leftovers();
}

void AgentReplica::await_leftovers() {
  const bool training = std::ranges::any_of(children_, [this](const Child& child) {
    const bool is_training = is_main(child.order().kind);
    return is_training && signalled_groups_.contains(child.pid()) && kill(-child.pid(), 0) == 0;
  });
  if (has_held_ranks() && !training && !std::exchange(awaits_peers_, true))
    report(ProcessesObserved{.awaits_peers = true});
  // Under a remote shell, the strays are training processes, or MPI's daemons that others need.
  if (!succeeded_ && (training || command_socket_)) {
    countdown_.set(200ms, [this] { await_leftovers(); });
  } else {
    countdown_.set(kLeftoverGrace, [this] { kill_all(); });
  }
}

void AgentReplica::kill_all() {
  meter_.reset();
  checks_.clear();
  if (!std::exchange(stopping_, true)) report_pending_failures();
  leaving_.clear();
  awaits_trainers_ = false;
  signal_groups(SIGKILL);
  remove_containers(std::exchange(order_.cleanup, {}));
  // Usually that was everything, and SIGCHLD ends it first.
  countdown_.set(kSettleTime, [this] {
    kill_descendants(spared());
    reap(0);
    if (on_empty_) std::exchange(on_empty_, {})();
  });
  end_if_empty();
}

void AgentReplica::end_if_empty() {
  if (!(stopping_ || succeeded_) || !on_empty_) return;
  const bool is_empty =
      spared().empty() ? !has_children() : by_pid_.empty() && descendants(spared()).empty();
  if (is_empty) std::exchange(on_empty_, {})();
}

void AgentReplica::wind_up() {
  for (Child& child : children_) child.drain(true);
  if (!stopping_ || order_.cleanup.empty()) return;
  remove_containers(order_.cleanup);
  if (has_children()) kill_descendants();
}

}  // namespace covey
