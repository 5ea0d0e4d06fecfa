#pragma once

#include <string>

#include "base/json_fwd.h"

namespace covey {

// YAML for people to read, which Covey and Kubernetes both read back as `value`.
std::string write_yaml(const Json& value);

}  // namespace covey
