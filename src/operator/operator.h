#pragma once

#include "kube/cluster.h"
#include "operator/controller.h"
#include "operator/settings.h"

namespace covey {

// Waits for the lease, and then runs jobs until SIGTERM or SIGINT. Throws Error if it cannot start,
// or loses the lease.
void operate(const SharedCluster& cluster, const OperatorSettings& settings,
             const OperatorLog& log);

}  // namespace covey
