#pragma once

// Makes Covey's own pods such that a namespace admits them, and can run them. The API server is
// asked, and nothing is created. Where it refuses to say, the pod stays as it is.

#include <string>

#include "base/json_fwd.h"
#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/pods/pod_job.h"

namespace covey {

// `pods` is the namespace's collection.
Json within_limit_ranges(KubeApi& api, const std::string& pods, Json pod);

// The supervisor's pod within them, with the pull secrets of the job's account and with disk.
Json admissible_supervisor(KubeApi& api, const PodJob& job, const std::string& account);

}  // namespace covey
