#pragma once

// The objects of a job, without I/O.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "core/lifecycle/events.h"
#include "job/frameworks/planner.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/kubernetes/pods/pod_site.h"
#include "targets/kubernetes/pods/pod_template.h"

namespace covey {

// `apiVersion`, `kind` and `metadata`, with the job's labels and owner.
Json object_heading(const PodJob& job, std::string_view api_version, std::string_view kind,
                    const std::string& name);

// The value of one of the pod's labels, or 0.
int number_in_label(const Json& pod, const char* label);

Json service_of(const PodJob& job);
Json config_map_of(const PodJob& job, const PlannedFiles& files);
PodGroup pod_group_of(const PodJob& job);

enum class Attendance : uint8_t { kSupervised, kAlone };

struct PodManifest {
  std::string name;
  std::string text;                     // The object, as JSON.
  std::string container;                // The main one.
  std::optional<LaunchReplica> launch;  // For a pod whose agent waits for its supervisor.
};

// `round` counts the times that the gang's placement was rolled back. Throws Error.
PodManifest pod_of(const PodJob& job, const PodSite& site, const Planner& planner,
                   const ReplicaRun& run, int round,
                   Attendance attendance = Attendance::kSupervised);

}  // namespace covey
