#pragma once

// The fields of `target` for Kubernetes.

#include <optional>
#include <string>

#include "job/spec/job.h"
#include "targets/kubernetes/api/kubeconfig.h"
#include "targets/kubernetes/api/pod_group.h"

namespace covey {

enum class SupervisorPlace : uint8_t { kAuto, kCluster, kClient };
constexpr auto names_of(SupervisorPlace) { return enum_names("auto", "cluster", "client"); }

enum class Via : uint8_t { kKubeflow, kVolcano };
constexpr auto names_of(Via) { return enum_names("kubeflow", "volcano"); }

struct KubeOptions {
  ClusterChoice cluster;
  std::string in_namespace;
  std::string image;  // For roles that have none.
  std::string agent_image;
  std::string interface;
  std::string cluster_domain = "cluster.local";
  bool has_shm = true;
  std::string shm_size;
  Node pod;  // Lies beneath each role's own.

  SupervisorPlace supervisor = SupervisorPlace::kAuto;
  std::string supervisor_account;
  Node supervisor_pod;  // Lies over that pod.
  std::optional<Duration> keep_for;

  GangScheduler gang = GangScheduler::kNone;
  std::string queue;
  std::optional<int> min_available;
  Duration placement_timeout = std::chrono::seconds(5);
  std::optional<Via> via;
};

KubeOptions read_kube_options(const Job& job, Diagnostics& diagnostics);

}  // namespace covey
