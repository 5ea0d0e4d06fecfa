#pragma once

// A job's PodGroup, where the site has a gang scheduler.

#include "targets/kubernetes/operator/blueprint.h"

namespace covey {

// Adds the PodGroup to the job's objects, and its marks to the pods.
void arrange_gang_scheduling(Blueprint& blueprint);

}  // namespace covey
