#pragma once

// The objects of a job, without I/O.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "frameworks/planner.h"
#include "lifecycle/events.h"
#include "protocol/agent_messages.h"
#include "targets/kubernetes/pod_site.h"

namespace covey {

// `apiVersion`, `kind` and `metadata`, with the job's labels and owner.
Json object_heading(const PodJob& job, std::string_view api_version, std::string_view kind,
                    const std::string& name);

Json service_of(const PodJob& job);
Json config_map_of(const PodJob& job, const PlannedFiles& files);
PodGroup pod_group_of(const PodJob& job);

// The key under which the job's Secret has a `fromEnv` or `fromFile` value.
std::string secret_key_of(const EnvVar& variable);

// A role's pod, with the site's template beneath it and nothing of Covey's.
Json template_of(const PodJob& job, const Role& role);

// Gives each pod template in another operator's object the site's `pod` and the job's label.
void claim_pod_templates(Json& spec, const PodJob& job);

// Without one, the container runs the command or its image's entry point by itself.
bool takes_agent(const PodJob& job, const Role& role);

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

// The supervisor's pod, and one that only has the job's output mounted.
Json supervisor_pod_of(const PodJob& job, const std::string& account);
Json output_pod_of(const PodJob& job);

// What a supervisor may do.
Json supervisor_role_of(const PodJob& job);

}  // namespace covey
