#pragma once

// What the readers of Kubernetes manifests share.

#include <optional>
#include <string>

#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// A manifest's unknown fields only warn, as they would on a cluster.
inline constexpr Severity kLenient = Severity::kWarning;

// A job with the manifest's name, labels and namespace. Knows the other top-level keys but `spec`.
Job start_import(Fields& root);

enum class RestartPolicy : uint8_t { kNever, kOnFailure, kAlways, kExitCode };
constexpr auto names_of(RestartPolicy) {
  return enum_names("Never", "OnFailure", "Always", "ExitCode");
}

// Adds a role that is written at `at`.
Role& add_role(Job& job, std::string_view name, const Field& at, const Field& replicas,
               int usual_count);

// Moves a pod template into the role. What Job has fields for goes there, and the rest stays in
// `pod`, with the main container first: the one named `main_container`, or else the first.
// Returns the template's restart policy.
std::optional<RestartPolicy> import_pod(const Field& pod, std::string_view main_container, Job& job,
                                        Role& role);

// The port of this name on the role's main container.
std::optional<int> named_port(const Role& role, std::string_view name);

// The options of a plugin, which this turns on.
Node& plugin_options(Job& job, const std::string& name);
void drop_plugin(Job& job, const std::string& name);

// Keeps a field that Covey does not act on under `cluster.SECTION`, for writing the format again.
void keep(Job& job, std::string_view section, const Field& field);

// An object for the job's use, without what the cluster added.
Node portable_object(const Node& document);

// Roughly the bytes that a copy takes.
size_t weight_of(const Node& node);

// Absent for zero.
std::optional<Duration> read_seconds(const Field& field);

}  // namespace covey
