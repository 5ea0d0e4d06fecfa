#pragma once

#include "targets/nodes/node_site.h"
#include "targets/nodes/standing_nodes.h"

namespace covey {

// Runs replicas on standing nodes, and moves the job's files between their disks: before any
// replica starts, and every so often while they run.
//
// A lost node does not come back. If the job cannot go on without it, the job is parked with the
// cause `node-lost`, for the user's machine to start again.
std::unique_ptr<Target> make_standing_target(EventLoop& loop, TargetListener& listener, NodeJob job,
                                             StandingNodes& nodes);

}  // namespace covey
