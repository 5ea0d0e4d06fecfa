#pragma once

#include <functional>
#include <optional>
#include <string>

#include "job/spec/diagnostics.h"
#include "job/spec/node.h"

namespace covey {

using EnvironmentLookup = std::function<std::optional<std::string>(const std::string& name)>;

// Fills in `$NAME`, `${NAME}` and `${NAME:-default}` in every key and value. A value stays text and
// is never read as YAML. A variable that is not set is left as it is, for a shell or Kubernetes.
void substitute_environment(Node& document, const EnvironmentLookup& lookup,
                            Diagnostics& diagnostics);

}  // namespace covey
