#pragma once

// The pods that Covey runs beside a job's own.

#include <string>

#include "base/json_fwd.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

// In a supervisor's pod, the bytes of disk that its container may use.
inline constexpr const char* kDiskLimitVariable = "COVEY_DISK_LIMIT";

// The service account of the job's pod on which these are modelled.
std::string account_of(const PodJob& job);

// The supervisor's pod, and one that only has the job's output mounted.
Json supervisor_pod_of(const PodJob& job, const std::string& account);
Json output_pod_of(const PodJob& job);
// A node that runs short of disk first evicts the pods that use more than they requested.
Json with_disk_for_logs(Json supervisor_pod);

// The pod that follows one made from `first`. Each has a higher generation than the last.
Json successor_of(Json first, const PodJob& job, int generation);
bool is_supervisor_pod(const std::string& name);
int generation_of(const Json& supervisor_pod);

// The ConfigMap in which a supervisor keeps the job's state.
inline std::string state_map_of(const PodJob& job) { return job.terms.base + "-state"; }

// What a supervisor may do. It can work without the rights to patch.
Json supervisor_role_of(const PodJob& job, bool may_patch);

}  // namespace covey
