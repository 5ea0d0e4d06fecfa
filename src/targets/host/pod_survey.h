#pragma once

#include "targets/host/machine.h"

namespace covey {

// The part of the survey that concerns images, volumes and host names.
void survey_pods(const Gang& gang, const RunOptions& options, Severity obstacles,
                 MachineShare& share, Diagnostics& diagnostics);

}  // namespace covey
