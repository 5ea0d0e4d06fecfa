#pragma once

#include <vector>

#include "job/spec/field.h"

namespace covey {

// The objects inside a CodeFlare AppWrapper, with its namespace and labels.
std::vector<Node> unwrap_components(const Field& wrapper);

}  // namespace covey
