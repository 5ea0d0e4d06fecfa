#pragma once

#include <string>
#include <vector>

#include "base/text.h"
#include "base/time.h"

namespace covey {

struct WorkflowKind;

// What the site has to say about the pods of every job.
struct PodSettings {
  std::string gang_scheduler;  // Empty: no PodGroups.
  std::string agent_image;
  std::string kubectl_image;
  std::string cluster_domain;  // Ends the host names in TF_CONFIG.
  // Which of Volcano's other kinds the cluster has.
  bool has_queues = false;
  bool has_pod_groups = false;

  // Volcano's own scheduler sees to that, where there is one.
  bool waits_in_queues() const { return has_queues && gang_scheduler != "volcano"; }
};

struct OperatorSettings {
  Strings kinds;       // Empty: all that the cluster has a CRD for.
  Strings namespaces;  // Empty: all.
  Strings managers;    // The values of `managedBy` that make a job ours.
  std::string lease;
  std::string lease_namespace;
  Duration lease_duration{};
  bool has_commands = false;
  std::vector<const WorkflowKind*> workflow_kinds;  // Those that it runs.
  PodSettings pods;
};

}  // namespace covey
