#pragma once

#include <string>

#include "base/text.h"
#include "base/time.h"

namespace covey {

// What the site has to say about the pods of every job.
struct PodSettings {
  std::string gang_scheduler;  // Empty: no PodGroups.
  std::string agent_image;
  std::string kubectl_image;
  std::string cluster_domain;  // Ends the host names in TF_CONFIG.
};

struct OperatorSettings {
  Strings kinds;       // Empty: all that the cluster has a CRD for.
  Strings namespaces;  // Empty: all.
  Strings managers;    // The values of `managedBy` that make a job ours.
  std::string lease;
  std::string lease_namespace;
  Duration lease_duration{};
  PodSettings pods;
};

}  // namespace covey
