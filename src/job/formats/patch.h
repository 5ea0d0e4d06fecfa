#pragma once

// A client adapts each job that it submits, by its flags and to its snapshot. A job that is read
// later, on the server, gets the same changes as a JSON merge patch of its written form.

#include <string>

#include "base/json_fwd.h"
#include "job/spec/job.h"

namespace covey {

// The JSON merge patch that turns one object into the other.
Json merge_patch_between(const Json& before, const Json& after);

// Its text, for two jobs from write_covey().
std::string patch_between(const Json& before, const Json& after);

void apply_patch(Job& job, const std::string& patch, Diagnostics& diagnostics);

// YAML on one line, in which each scalar keeps the way that it was typed.
std::string flow_text(const Node& node);

}  // namespace covey
