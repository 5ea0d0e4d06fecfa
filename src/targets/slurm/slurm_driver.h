#pragma once

#include "targets/driver.h"

namespace covey {

const Driver& slurm_driver();

}  // namespace covey
