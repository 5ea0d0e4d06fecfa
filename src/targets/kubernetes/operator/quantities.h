#pragma once

// Amounts of any of Kubernetes' resources.

#include <cstdint>
#include <map>
#include <string>

#include "base/json_fwd.h"

namespace covey {

// By name. `cpu` is in thousandths, and the rest are whole.
using Quantities = std::map<std::string, int64_t>;

Quantities read_quantities(const Json& list);
Json quantities_to_json(const Quantities& amounts);
// "cpu 2, nvidia.com/gpu 1".
std::string describe_quantities(const Quantities& amounts);

// What a pod takes of a node, and one of `pods`. A limit stands in for a missing request.
Quantities requests_of(const Json& pod);
Quantities limits_of(const Json& pod);

void add_quantities(Quantities& sum, const Quantities& each, int64_t count = 1);
// What does not fit in `room`, which has none of a resource that it does not name.
Quantities excess_of(const Quantities& amounts, const Quantities& room);

}  // namespace covey
