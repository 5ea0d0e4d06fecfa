#pragma once

#include "base/json_fwd.h"

namespace covey {

// docs/openapi.yaml, which is built into the binary.
const Json& openapi_document();

}  // namespace covey
