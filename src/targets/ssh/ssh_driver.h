#pragma once

#include "targets/driver.h"

namespace covey {

const Driver& ssh_driver();

}  // namespace covey
