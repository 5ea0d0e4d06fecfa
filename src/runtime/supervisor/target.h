#pragma once

#include <string_view>

#include "core/lifecycle/events.h"
#include "runtime/link/target_listener.h"
#include "runtime/protocol/agent_messages.h"

namespace covey {

// A place where replicas run. It carries out the lifecycle's effects and decides nothing. No method
// throws: a replica that cannot start is reported as failed, and then as ended.
class Target {
 public:
  virtual ~Target() = default;

  virtual void open_attempt(const OpenAttempt& opening) = 0;
  virtual void start(const ReplicaRun& run) = 0;
  virtual void adopt(const AdoptReplica& adoption) = 0;
  virtual void stop(const ReplicaRun& run) = 0;
  virtual void kill(const ReplicaRun& run) = 0;
  // To every replica that runs. Returns how many that is.
  virtual int tell_agents(const AgentOrder& order) = 0;

  // For how many replicas of the elastic role, if it knows before it has tried.
  virtual std::optional<int> room() const { return std::nullopt; }
  virtual void take_gpus(const Strings& /*gpus*/) {}

  // A signal that the supervisor got. True if it was the cluster's, and has been dealt with.
  virtual bool take_signal(int /*signal*/) { return false; }
  // The cluster may be what has made a client cancel the job, and can still say so first.
  virtual void before_cancel(const CancelRequested& /*cancel*/) {}
};

}  // namespace covey
