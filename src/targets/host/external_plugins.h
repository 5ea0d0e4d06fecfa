#pragma once

// Users' own plugins, which are programs on PATH.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "job/frameworks/gang.h"

namespace covey {

std::optional<std::string> find_external_plugin(const std::string& name);

// Reports those that are not there.
void check_external_plugins(const Gang& gang, Diagnostics& diagnostics);

// Runs `covey-plugin-NAME` in `directory`, and returns what it printed. Throws Error.
Json call_external_plugin(const std::string& name, const Json& request,
                          const std::string& directory);

}  // namespace covey
