#pragma once

#include <map>
#include <string>

#include "job/frameworks/gang.h"
#include "targets/kubernetes/pods/options.h"

namespace covey {

inline constexpr const char* kJobLabel = "covey.dev/job";
inline constexpr const char* kRoleLabel = "covey.dev/role";
inline constexpr const char* kReplicaLabel = "covey.dev/replica";
inline constexpr const char* kAttemptLabel = "covey.dev/attempt";
inline constexpr const char* kRoundLabel = "covey.dev/round";

// Where things are in a pod.
inline constexpr const char* kPodHome = "/covey";
inline constexpr const char* kPodAgent = "/covey/agent";
inline constexpr const char* kPodKey = "/covey/key";
inline constexpr const char* kPodCode = "/covey/code";
inline constexpr const char* kPodOutput = "/covey/output";
inline constexpr const char* kPodFiles = "/covey-files";

// What the client settles about a job, and tells its supervisor. It holds no secret.
struct PodTerms {
  std::string id;
  std::string in_namespace;
  std::string base;     // Names the job's objects.
  std::string service;  // The pods' subdomain.
  int earlier_attempts = 0;
  bool ships_code = false;
  bool keeps_files = false;  // Some pod has an agent, which hands over what is written there.
  std::string output = kPodOutput;
  std::string output_claim;  // Mounted at kPodOutput, and `output` may be a folder in it.
  std::map<std::string, std::string> plugin_answers;  // Users' plugins run only on the client.
  std::string owner;  // The pods' entry of ownerReferences, as JSON.

  // It is each pod's own, and has to be collected before the pod goes.
  bool output_is_fleeting() const { return output == kPodOutput && output_claim.empty(); }
};

// A job as the Kubernetes target is given it.
struct PodJob {
  Job written;  // Before `assemble` copied parts of the pod templates into the roles.
  Gang gang;
  KubeOptions options;
  PodTerms terms;
  Strings shunned_nodes;

  std::string path_of(std::string_view plural, std::string_view name = {}) const;
};

void to_json(Json& json, const PodTerms& value);
void from_json(const Json& json, PodTerms& value);

}  // namespace covey
