#pragma once

// What is run on a node: its keeper, and each replica's processes.

#include "core/lifecycle/events.h"
#include "job/frameworks/planner.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/nodes/node_site.h"

namespace covey {

// The srun command of a keeper. `port` is the one that it had before, or 0.
Strings keeper_command(const NodeJob& job, const NodeLayout& layout, size_t node,
                       bool is_heterogeneous, const std::string& files, int port);

// The plugins' files, and those that the site names. Throws Error.
void write_attempt_files(const NodeJob& job, const NodeSite& site, const Planner& planner,
                         const std::string& key);

// Throws Error.
LaunchReplica order_for_node(const NodeJob& job, NodeSite& site, const Planner& planner,
                             const ReplicaRun& run);

}  // namespace covey
