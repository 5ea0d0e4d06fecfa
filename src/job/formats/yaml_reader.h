#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "job/spec/diagnostics.h"
#include "job/spec/node.h"

namespace covey {

// Says of a whole document whether a duplicate key in it is only worth a warning.
using ToleratesDuplicates = bool (*)(const Node& document);

// The documents of a YAML or JSON text, without the empty ones, with aliases and merge keys
// expanded. Absent after a syntax error or past a limit. A duplicate key is reported, and its last
// value is kept.
std::optional<std::vector<Node>> parse_yaml(const std::shared_ptr<const Source>& source,
                                            Diagnostics& diagnostics,
                                            ToleratesDuplicates tolerates = nullptr);

}  // namespace covey
