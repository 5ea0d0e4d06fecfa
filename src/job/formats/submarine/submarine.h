#pragma once

#include <map>

#include "base/json_fwd.h"
#include "job/spec/field.h"
#include "job/spec/job.h"
#include "job/spec/params.h"

namespace covey {

// The targets that Submarine's submitters, k8s and yarn, stand for.
inline constexpr const char* kTargetOfManifests = "kubernetes";
inline constexpr const char* kTargetOfYarn = "yarn";

// Submarine's files have no `kind`, so they are known by their keys.
bool is_submarine(const Node& document);

// A generic job spec, an experiment, or an experiment template, which takes `parameters`.
Job read_submarine(const Node& document, const Params& parameters, Diagnostics& diagnostics);

// Throws Error for a framework that Submarine does not have.
Json write_submarine(const Job& job);

// A task's resources, by Submarine's names. Its `resources` decide, since the server works out
// `resourceMap`, `cpu`, `memory` and `gpu` from them. What cannot be read has an empty amount.
std::map<std::string, std::string> submarine_resources(const Node& task);
std::string submarine_resource_name(std::string_view name);

// A template's experiment, with its parameters filled in.
Node fill_template(const Field& root, const Params& parameters);

}  // namespace covey
