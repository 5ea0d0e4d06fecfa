#pragma once

#include "spec/diagnostics.h"
#include "spec/field.h"
#include "spec/job.h"
#include "spec/node.h"
#include "spec/params.h"

namespace covey {

// Reads Covey's own format. `overrides` are the user's `--set` values. Whatever is wrong is
// reported, and the job holds the rest.
Job read_covey(Node document, const Params& overrides, Diagnostics& diagnostics);

TargetChoice read_target(const Field& field);

// A role's `processes`, once its resources are known.
void read_processes(const Field& field, Role& role);

}  // namespace covey
