#pragma once

// The Python process that imports a job's `preload` and forks its ranks, which the agent then
// adopts. It runs warm_parent.py, and may serve several attempts.

#include <optional>

#include "runtime/agent/child.h"

namespace covey {

class WarmParent {
 public:
  // `first` is how the first rank would be spawned. Where that is no plain Python command, this
  // says so and forks nothing.
  WarmParent(EventLoop& loop, Uplink& supervisor, const ProcessId& replica, const Program& first,
             int ranks, const Strings& modules, const std::string& directory, Strings secrets);
  WarmParent(const WarmParent&) = delete;
  WarmParent& operator=(const WarmParent&) = delete;
  ~WarmParent();

  // Once it has imported them or has given up. It replaces the callback before.
  void when_settled(Callback callback);
  void resume_reading();

  // 0 if there is no such process. Its spare forks are in its group.
  pid_t pid() const { return process_ && process_->running() ? process_->pid() : 0; }
  void note_exit(pid_t pid);

  // 0 if the program has to be spawned after all. The rank is killed when `lifeline` is closed.
  pid_t fork(const Program& program, const ProcessId& id, Fd& lifeline);

 private:
  void settle(const Json& report);
  Json read_report() const;
  void give_up(const std::string& reason);

  Uplink& supervisor_;
  ProcessId id_;
  Strings secrets_;
  Strings interpreter_;  // With its options.
  std::optional<Child> process_;
  std::optional<FdWatch> control_;
  Callback on_settled_;
  bool is_loading_ = false;
};

}  // namespace covey
