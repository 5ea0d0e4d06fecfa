#pragma once

#include "targets/driver.h"

namespace covey {

const Driver& kubernetes_driver();

}  // namespace covey
