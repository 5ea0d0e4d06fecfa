#pragma once

// Fetching an output that is on one of the cluster's volumes, through a pod that mounts it.

#include <string>

#include "runtime/job_dir.h"
#include "runtime/results/transfer.h"
#include "targets/kubernetes/pods/pod_job.h"
#include "targets/kubernetes/run/cluster_objects.h"

namespace covey {

// Keeps what that will take, which the job's own objects do not outlast.
void note_output_volume(const JobDir& dir, const PodJob& job, const ClusterObjects& on_cluster);

// As a tar stream. `part` is a path within the output, or empty. Returns remarks, and throws Error.
Strings export_output_volume(const JobDir& dir, const std::string& part, const ByteSink& sink);

}  // namespace covey
