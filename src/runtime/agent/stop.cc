#include "runtime/agent/stop.h"

#include <algorithm>
#include <csignal>

#include "system/os/system.h"

namespace covey {
namespace {

// A trainer under a wrapper is no child of the agent's, so nothing says when it ends.
constexpr Duration kBetweenReviews = std::chrono::milliseconds(20);
constexpr Duration kTimeForWrappers = std::chrono::seconds(5);

bool has(const std::vector<pid_t>& pids, pid_t pid) { return std::ranges::count(pids, pid) > 0; }

void ask_to_end(pid_t pid) {
  kill(pid, SIGTERM);
  kill(pid, SIGCONT);
}

}  // namespace

void Stop::begin(CommandProcesses processes) {
  if (!begun_.insert(processes.root).second) return;
  for (const pid_t shell : processes.shells) kill(shell, SIGSTOP);
  for (const pid_t trainer : processes.trainers) ask_to_end(trainer);
  commands_.push_back({std::move(processes)});
  look_.set(kBetweenReviews, [this] { review(); });
}

void Stop::release(const CommandProcesses& processes) {
  const bool has_others = processes.all.size() > 1 || kill(-processes.root, 0) == 0;
  for (const Descendant& process : has_others ? descendants() : std::vector<Descendant>()) {
    const bool is_own = process.group == processes.root || has(processes.all, process.pid);
    if (is_own && !has(processes.shells, process.pid) && !has(processes.wrappers, process.pid))
      ask_to_end(process.pid);
  }
  // Last, so that what their traps start is spared.
  for (const pid_t shell : processes.shells) ask_to_end(shell);
}

void Stop::review() {
  bool has_progressed = false;
  for (auto command = commands_.begin(); command != commands_.end();) {
    const CommandProcesses& processes = command->processes;
    if (!command->wrappers_due && std::ranges::none_of(processes.trainers, is_alive) &&
        std::ranges::none_of(processes.stand_ins, is_alive)) {
      release(processes);
      command->wrappers_due = now() + kTimeForWrappers;
      has_progressed = true;
    }
    if (!command->wrappers_due ||
        (command->wrappers_due > now() && std::ranges::any_of(processes.wrappers, is_alive))) {
      ++command;
      continue;
    }
    for (const pid_t wrapper : processes.wrappers) {
      if (is_alive(wrapper)) ask_to_end(wrapper);
    }
    command = commands_.erase(command);
    has_progressed = true;
  }
  if (!is_over()) look_.set(kBetweenReviews, [this] { review(); });
  if (has_progressed) on_progress_();
}

bool Stop::awaits_trainers_beside(pid_t pid) const {
  return std::ranges::any_of(commands_, [&](const Command& command) {
    return !command.wrappers_due && has(command.processes.wrappers, pid);
  });
}

}  // namespace covey
