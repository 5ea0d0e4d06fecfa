#pragma once

#include "job/spec/diagnostics.h"
#include "job/spec/field.h"
#include "job/spec/job.h"
#include "job/spec/node.h"
#include "job/spec/params.h"

namespace covey {

// Reads Covey's own format. `overrides` are the user's `--set` values. Whatever is wrong is
// reported, and the job holds the rest. `known` are further names for `${{ }}`, which are not its
// parameters.
Job read_covey(Node document, const Params& overrides, Diagnostics& diagnostics,
               const Params& known = {});

TargetChoice read_target(const Field& field);

// A role's `processes`, once its resources are known.
void read_processes(const Field& field, Role& role);

}  // namespace covey
