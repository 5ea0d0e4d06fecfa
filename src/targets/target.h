#pragma once

#include <string_view>

#include "lifecycle/events.h"
#include "protocol/agent_messages.h"

namespace covey {

// Where a target reports. It may be called from within the target's own methods.
class TargetListener {
 public:
  virtual ~TargetListener() = default;
  virtual void on_event(Event event) = 0;
  virtual void on_output(const Output& source, std::string_view bytes) = 0;
};

// A place where replicas run. It carries out the lifecycle's effects and decides nothing. No method
// throws: a replica that cannot start is reported as failed, and then as ended.
class Target {
 public:
  virtual ~Target() = default;

  virtual void open_attempt(int attempt) = 0;
  virtual void start(const ReplicaRun& run) = 0;
  virtual void stop(const ReplicaRun& run) = 0;
  virtual void kill(const ReplicaRun& run) = 0;
  virtual void pass_signal(int signal) = 0;

  // A signal that the supervisor got. True if it was the cluster's, and has been dealt with.
  virtual bool take_signal(int /*signal*/) { return false; }
};

}  // namespace covey
