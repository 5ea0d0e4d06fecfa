#pragma once

#include <nlohmann/json_fwd.hpp>

namespace covey {

// Keys keep their order, because people read most of the JSON that Covey writes.
using Json = nlohmann::ordered_json;

}  // namespace covey
