#pragma once

#include <vector>

#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// A pod's `volumes`, not yet mounted anywhere.
std::vector<Volume> read_pod_volumes(const Field& list, const Job& job, const Role& role);

// Adds a container's `volumeMounts` to `mounted`, which all containers of a replica share.
void read_volume_mounts(const Field& list, const std::vector<Volume>& declared,
                        std::vector<Volume>& mounted);

}  // namespace covey
