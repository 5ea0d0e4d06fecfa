#pragma once

#include "targets/driver.h"

namespace covey {

// This machine.
const Driver& local_driver();

}  // namespace covey
