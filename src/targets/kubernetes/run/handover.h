#pragma once

#include <functional>
#include "targets/kubernetes/api/cluster.h"
#include "targets/kubernetes/run/pod_order.h"

namespace covey {

// There once the pod's journal and logs are whole, whether it began them or was handed them.
inline constexpr const char* kHasJob = "/covey/has-job";

// For a supervisor's pod that is being deleted or evicted: starts a successor, and gives it the
// job's journal, logs and files. The job stays supervised until `stop_supervisor` is called, just
// before the last of them go. Throws Error.
void hand_over(const SharedCluster& cluster, const PodOrder& order, const std::string& key,
               const std::function<void()>& stop_supervisor);

}  // namespace covey
