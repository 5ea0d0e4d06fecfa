#pragma once

#include "job/formats/convert/convert.h"

namespace covey {

// Operators start one process in each pod, and wire fewer shapes than Covey does. This rewrites a
// job into the nearest shape that works under `format`, with its framework's defaults spelled out.
Job adapt_to_operator(const Job& job, Format target, Strings& notes);

}  // namespace covey
