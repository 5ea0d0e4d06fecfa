#pragma once

// The objects and mounts of Volcano's job plugins. Their variables come from the planner.

#include "targets/kubernetes/operator/blueprint.h"

namespace covey {

// The `svc` plugin's files, which a CoveyJob has too.
void arrange_host_files(Blueprint& blueprint);

void arrange_volcano_plugins(Blueprint& blueprint, const Json& object);

}  // namespace covey
