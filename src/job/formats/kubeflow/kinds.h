#pragma once

// The job kinds of Kubeflow's training operator, and how each of them behaves.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "job/formats/kubernetes/manifest.h"
#include "job/spec/job.h"

namespace covey {

struct KubeflowKind {
  std::string_view kind;
  std::string_view framework;
  std::string_view replica_map;
  std::string_view types;  // Separated by spaces, as the operator spells them.
  std::string_view container;
  std::string_view port_name;
  int port;
  RestartPolicy restart_policy;

  // The operator's spelling of a role. Absent if it has no such type.
  std::optional<std::string> type_of(std::string_view role) const;
};

const KubeflowKind* find_kubeflow_kind(std::string_view kind);
const KubeflowKind* kubeflow_kind_for(std::string_view framework);

struct KubeflowPolicy {
  std::map<std::string, RestartPolicy> restarts;  // By role.
  std::optional<int> backoff_limit;
  bool all_workers = false;  // TFJob: worker 0 alone does not decide.
  bool any_worker = false;   // Elastic PyTorchJob.
  bool tolerate_workers = false;
  std::string leader;  // A role whose replica `leader_index` decides, in place of the usual one.
  int leader_index = 0;
};

// The name of the role whose success is the job's, or empty if there is none.
std::string_view kubeflow_leader(const Job& job, std::string_view chosen = {});

// Gives a job whose roles are read the operator's variables, host names, success rule and restarts.
void behave_like_kubeflow(Job& job, const KubeflowKind& kind, const KubeflowPolicy& policy);

struct Restarts {
  RestartPolicy policy = RestartPolicy::kNever;
  int limit = 0;
};

// What comes nearest to what the job does with a role's failures.
Restarts restarts_of(const Job& job, const Role& role);

}  // namespace covey
