#pragma once

// What `covey doctor` looks at. Nothing here changes anything or starts a server.

#include <string>
#include <vector>

#include "base/enum_names.h"
#include "targets/host/finding.h"

namespace covey {

std::vector<Finding> examine_machine();
// The server, the profiles, and the clusters that they lead to.
std::vector<Finding> examine_connections();

}  // namespace covey
