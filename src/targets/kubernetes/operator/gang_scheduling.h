#pragma once

// Which of a job's pods start together, and who sees to that: the site's gang scheduler, or for
// Volcano's jobs on a site without one, the operator.

#include "targets/kubernetes/operator/blueprint.h"

namespace covey {

// Also adds a PodGroup to the job's objects, and its marks to the pods.
void arrange_gang_scheduling(Blueprint& blueprint);

}  // namespace covey
