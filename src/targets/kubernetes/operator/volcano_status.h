#pragma once

// The `status` of a Volcano job and of its PodGroup.

#include "base/json_fwd.h"
#include "targets/kubernetes/operator/progress.h"

namespace covey {

// Volcano's clients watch for each phase on the way, so one call moves on by only one.
void write_volcano_status(const Progress& progress, Json& status, Instant now);

// A merge patch.
Json pod_group_status(const Progress& progress);

}  // namespace covey
