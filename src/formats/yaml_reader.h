#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "spec/diagnostics.h"
#include "spec/node.h"

namespace covey {

// The documents of a YAML or JSON text, without the empty ones, with aliases and merge keys
// expanded. Absent after a syntax error or past a limit. A duplicate key is reported with
// `duplicate_keys`, and its last value is kept.
std::optional<std::vector<Node>> parse_yaml(const std::shared_ptr<const Source>& source,
                                            Diagnostics& diagnostics,
                                            Severity duplicate_keys = Severity::kError);

}  // namespace covey
