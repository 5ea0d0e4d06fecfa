#pragma once

// Which of this machine's GPUs a job gets.

#include "targets/host/machine.h"

namespace covey {

// Fills in the share's GPUs, its claims on them, and the room that they leave an elastic role.
void share_gpus(const Gang& gang, Severity obstacles, MachineShare& share,
                Diagnostics& diagnostics);

// A server has chosen them already. This keeps runs that are not the server's away.
void claim_allotted_gpus(MachineShare& share);

}  // namespace covey
