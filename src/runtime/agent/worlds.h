#pragma once

// Holds the worlds that a replica's processes join against the plan, and sees to it that only one
// of them goes on where each turns out to start a launcher.

#include <map>
#include <set>

#include "core/lifecycle/events.h"
#include "core/lifecycle/world.h"
#include "runtime/agent/probes.h"

namespace covey {

class Worlds {
 public:
  // A child is named by its index in the replica.
  struct Handlers {
    std::function<void(size_t child, Failure)> on_wrong;
    std::function<void(const Seat&)> on_seat;
    // `leader` starts the replica's ranks, so `copy` has to go.
    std::function<void(size_t copy, size_t leader, const std::string& launcher)> on_surplus;
  };
  struct Terms {
    std::optional<WorldPlan> plan;
    std::set<size_t> copies;  // The children that run the role's command.
    bool is_under_mpi = false;
    std::optional<Duration> stall_timeout;
  };

  Worlds(EventLoop& loop, Probes& probes, Terms terms, Handlers handlers);

  // Whether one copy of the command may have to make way for another.
  bool has_copies() const { return terms_.plan && terms_.copies.size() > 1; }

  void hear(Probe& probe, const Strings& words, std::string_view text);

  // What is wrong with the child's world, if it has ended without ever joining the right one.
  std::optional<Failure> note_exit(size_t child, bool is_success);

 private:
  struct Waiter {
    size_t child = 0;
    pid_t pid = 0;
    std::function<void(Probe&, bool leads)> go_on;
  };

  void start(Probe& probe, int mpi_size);
  void launch(Probe& probe, const std::string& launcher);
  void join(Probe& probe, const Strings& words);
  void admit(Probe& probe, const Membership& member);
  void suspect(const Probe& probe, const Membership& member, Failure objection);
  std::string plan_for(const Probe& probe) const;
  void check_for_absentee();

  void await_turn(Probe& probe, const std::string& launcher,
                  std::function<void(Probe&, bool leads)> go_on);
  void elect(bool is_overdue);
  void release_waiters();

  EventLoop& loop_;
  Probes& probes_;
  Terms terms_;
  Handlers handlers_;
  std::set<size_t> right_;           // Children in which the planned world was joined.
  std::map<size_t, Failure> wrong_;  // The first other world of each.
  std::map<std::pair<std::string, int>, size_t> holders_;  // The child of each library's rank.
  std::list<Countdown> suspicions_;
  std::map<size_t, int> joins_;  // How often each child has, as one rank, joined through PyTorch.
  std::set<size_t> ended_;
  std::set<size_t> succeeded_;
  std::vector<Waiter> waiters_;
  std::string launcher_;
  std::optional<size_t> leader_;
  Countdown patience_;
};

}  // namespace covey
