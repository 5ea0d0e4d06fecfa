#pragma once

#include <map>
#include "runtime/link/agent_link.h"

namespace covey {

// The agents of a job on machines that stay, one for each replica.
//
// Each start() is followed by exactly one ReplicaEnded. An agent that can stay is used again for
// the replica's next run on the same machine. Each call costs time in the logarithm of their
// number.
class AgentTable {
 public:
  // All may be empty.
  struct Hooks {
    // For a listener that holds events back: calls `next` once it has passed on those so far.
    std::function<void(Callback next)> after_events;
    // The agent has exited or is lost. If its run had not ended, the ReplicaEnded follows.
    std::function<void(const AgentLink& agent, AgentEnd end)> on_gone;
    std::function<void(const ReplicaRun& run)> on_evicted;
  };

  AgentTable(Clock& clock, TargetListener& listener, Hooks hooks);
  AgentTable(const AgentTable&) = delete;
  AgentTable& operator=(const AgentTable&) = delete;
  // Dismisses those that are left.
  ~AgentTable();

  void start(const AdoptReplica& start, size_t machine, AgentAddress address, LaunchReplica launch);
  // Null unless the run is under way.
  AgentLink* find(const ReplicaRun& run);
  bool has_idle_agent(const ReplicaRun& run) const;
  // To every run that is under way. Returns how many that is.
  int tell_all(const AgentOrder& order);
  std::vector<ReplicaRun> runs_on(size_t machine) const;
  // Ends a run without its agent's word, where its machine is known to be gone.
  void abandon(const ReplicaRun& run);
  void dismiss_idle(const std::function<bool(const ReplicaRun& last, size_t machine)>& is_unwanted);

 private:
  struct Entry {
    std::unique_ptr<AgentLink> link;
    size_t machine = 0;
    bool is_remote = false;
    bool is_under_way = true;  // Its ReplicaEnded is still to come.
  };
  using Slot = std::pair<size_t, int>;

  Entry* entry_of(const ReplicaRun& run);
  void on_end(AgentLink& link, AgentEnd end);
  void sweep(const AgentLink& link);
  void on_gone(const AgentLink& link);
  void retire(Entry& entry);
  void report_end(Entry& entry);

  Clock& clock_;
  TargetListener& listener_;
  Hooks hooks_;
  std::map<Slot, Entry> entries_;
  // Dismissed agents, until they have gone. A link cannot be destroyed from its own handlers.
  std::map<const AgentLink*, std::unique_ptr<AgentLink>> leaving_;
  std::vector<const AgentLink*> gone_;
  Countdown sweep_;
};

}  // namespace covey
