#pragma once

#include "targets/kubernetes/api/cluster.h"
#include "targets/kubernetes/operator/controller.h"
#include "targets/kubernetes/operator/settings.h"

namespace covey {

// Waits for the lease, and then runs jobs until SIGTERM or SIGINT. Throws Error if it cannot start,
// or loses the lease.
void operate(const SharedCluster& cluster, const OperatorSettings& settings,
             const OperatorLog& log);

}  // namespace covey
