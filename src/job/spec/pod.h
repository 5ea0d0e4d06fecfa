#pragma once

#include "job/spec/diagnostics.h"
#include "job/spec/job.h"

namespace covey {

// Works out what a role's pod template means away from Kubernetes, and adds that to the role: its
// command if it has none, its variables, and its `setup`. The first container is the role's own.
// Fields that a pod does not have are warned about.
void adopt_pod(const Job& job, Role& role, Diagnostics& diagnostics);

// kubectl would refuse a whole manifest for one of those. `notes` names them.
void drop_unknown_pod_fields(Job& job, Strings& notes);

// Whether Kubernetes may give the role's pods an accelerator, by a count or through a claim.
bool asks_for_devices(const Role& role);

}  // namespace covey
