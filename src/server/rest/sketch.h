#pragma once

#include "base/json_fwd.h"
#include "job/frameworks/gang.h"

namespace covey {

// A job's plan with stand-ins for addresses and paths, and only its first processes. It runs no
// user's plugin, and looks at nothing of the server's machine.
Json sketch_plan(Gang gang);

}  // namespace covey
