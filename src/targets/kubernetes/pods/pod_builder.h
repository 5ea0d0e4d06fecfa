#pragma once

// Makes a role's template into one replica's pod, for the operator and for `covey run` alike.

#include <optional>
#include <string>

#include "job/frameworks/plan.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/kubernetes/pods/conventions.h"

namespace covey {

enum class PodStart : uint8_t {
  kAsWritten,  // The template's command, or the image's.
  kDirectly,   // The plan's command.
  kUnderAgent,
  kAtGate,  // Under an agent that waits for a supervisor's order.
};

struct ReplicaPodSpec {
  Conventions conventions;
  MarkValues marks;
  std::string hostname;  // With the next, its DNS name. Both may be empty.
  std::string subdomain;
  PodStart start = PodStart::kAsWritten;
  std::string agent_image;
  int gate_port = 0;
  std::optional<std::string> shared_memory;  // The size of its /dev/shm, or empty for no limit.
};

// `order` is the agent's, if there is one. Throws Error.
void build_pod(Json& pod, const ReplicaPodSpec& spec, const ReplicaPlan& plan,
               LaunchReplica& order);

// Whether the replica is more than one command that can start at once.
bool needs_agent(const Role& role, const ReplicaPlan& plan);
// Puts Covey's variables before the container's own. `only_mentioned` leaves out what none of those
// refers to.
void add_variables(Json& container, const std::vector<Setting>& settings, bool only_mentioned);

}  // namespace covey
