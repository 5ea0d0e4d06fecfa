#pragma once

// Keeps gangs out of each other's way. Kubernetes places pods in the order in which they come, so
// two gangs that create theirs together would each get a part of the room.

#include <deque>
#include <functional>
#include <string>

#include "base/clock.h"

namespace covey {

class PlacementTurns {
 public:
  // `wake` is called with a job whose turn has come.
  PlacementTurns(Clock& clock, std::function<void(const std::string& job)> wake)
      : wake_(std::move(wake)), patience_(clock) {}

  bool is_turn_of(const std::string& job) const { return line_.empty() || line_.front() == job; }
  // Whether the job has pods of a gang to create. While it has, it keeps its place or its turn.
  void note(const std::string& job, bool wants_turn);

 private:
  void limit_turn();

  std::function<void(const std::string& job)> wake_;
  std::deque<std::string> line_;
  Countdown patience_;
};

}  // namespace covey
