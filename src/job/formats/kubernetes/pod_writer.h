#pragma once

// What the writers of Kubernetes manifests share.

#include <string>

#include "base/json_fwd.h"
#include "job/spec/job.h"

namespace covey {

// `apiVersion`, `kind` and `metadata`.
Json write_heading(const Job& job, std::string_view api_version, std::string_view kind);

// The role's `pod` with the role's own fields merged in. With `rename`, the main container gets
// `container` as its name even if it has one.
Json write_pod(const Job& job, const Role& role, const std::string& container, bool rename);

// What keep() put aside for this format, as an object.
Json kept_for(const Job& job, std::string_view section);

// Null if the plugin or the option is absent.
const Node& option_of(const Job& job, std::string_view plugin, std::string_view option);

}  // namespace covey
