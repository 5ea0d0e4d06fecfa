#pragma once

// Asks commands to stop so that they can save. The trainers get SIGTERM, once. The shells above
// them are held still, and all else runs on, until the trainers have ended.

#include <list>
#include <unordered_set>

#include "runtime/agent/trainers.h"
#include "system/os/event_loop.h"

namespace covey {

class Stop {
 public:
  // `on_progress` is called when a command's trainers have ended, and again when its wrappers have.
  Stop(EventLoop& loop, Callback on_progress) : on_progress_(std::move(on_progress)), look_(loop) {}

  // Does nothing for a command that it has had before.
  void begin(CommandProcesses processes);
  // To be called when a process has ended, which spares a wait.
  void review();

  bool is_over() const { return commands_.empty(); }
  // Whether the process belongs to a command whose trainers still run.
  bool awaits_trainers_beside(pid_t pid) const;

 private:
  struct Command {
    CommandProcesses processes;
    std::optional<Instant> wrappers_due;  // Once the trainers have ended.
  };

  static void release(const CommandProcesses& processes);

  Callback on_progress_;
  Countdown look_;
  std::list<Command> commands_;
  std::unordered_set<pid_t> begun_;
};

}  // namespace covey
