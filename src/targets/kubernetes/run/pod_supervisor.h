#pragma once

// What runs in a supervisor's pod.

#include <string>

#include "core/lifecycle/state.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

// Its deputy puts the first two there, the order last.
inline constexpr const char* kSupervisorCode = "/covey/job/code.tar";
inline constexpr const char* kSupervisorOrder = "/covey/job/order.json";

// It holds no secret.
std::string supervisor_order_for(const PodJob& job, const std::optional<std::string>& entry_point,
                                 const State& state);

// Waits for the order and supervises the job. Then it keeps the logs for a deputy to fetch, and
// after `keepFor` removes all that the job has on the cluster.
int supervise_in_pod();

}  // namespace covey
