#pragma once

#include "job/spec/node.h"

namespace covey {

// Lays a flow's `patch` over the `spec` of its JobTemplate, by the rules of Volcano's design for
// it.
void patch_volcano_spec(Node& spec, const Node& patch);

}  // namespace covey
