#pragma once

#include "base/json_fwd.h"

namespace covey {

// Moves what a container requests and is limited to as little as it takes to meet `rules`, which
// are the entries of `spec.limits` of its namespace's LimitRanges. It is its pod's only container.
void fit_to_limit_ranges(Json& resources, const Json& rules);

}  // namespace covey
