#include "targets/kubernetes/run/cluster_objects.h"

#include <unistd.h>

#include "base/backoff.h"
#include "base/format.h"
#include "base/json.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/pods/helper_pods.h"
#include "targets/kubernetes/run/pod_removal.h"

namespace covey {

COVEY_JSON_MEMBERS(ClusterObjects, is_supervised_here, kubeconfig, context, pods, selector, objects,
                   supervisor, foreign_job, foreign_uid, collected, workdir, finished_at_home)

SharedCluster ClusterObjects::cluster() const {
  return std::make_shared<Cluster>(kubeconfig.empty() ? in_cluster_config()
                                                      : read_kubeconfig({kubeconfig, context}));
}

void ClusterObjects::save(const JobDir& dir) const {
  make_directories(parent_of(dir.deputy()));
  write_file(dir.deputy(), dump(*this));
}

std::string ClusterObjects::find_supervisor(KubeApi& api) const {
  // The earliest that still runs, since it hands over before it ends.
  std::map<int, std::string> running;
  api.list(pods, by_label(format("{},!{}", selector, kRoleLabel)), [&](const Json& pod) {
    if (is_supervisor_pod(name_in(pod)) && !is_finished(pod) && !is_only_held(pod))
      running[generation_of(pod)] = name_in(pod);
  });
  return running.empty() ? "" : running.begin()->second;
}

void ClusterObjects::clear(KubeApi& api, bool at_once) const {
  if (objects.empty()) return;
  const auto remove_pods = [&] {
    struct Found {
      std::string name;
      bool is_on_silent_node = false;
      bool needs_release = false;
    };
    std::vector<Found> found;
    api.list(pods, by_label(selector), [&](const Json& pod) {
      found.push_back({name_in(pod), is_node_silent(pod), is_held_in_vain(pod)});
    });
    // The supervisor first, or it would replace the others.
    std::ranges::partition(found, is_supervisor_pod, &Found::name);
    for (const Found& pod : found) {
      const std::string path = pods + "/" + pod.name;
      // A supervisor holds nothing that another pod waits for, and a silent node confirms nothing.
      const bool is_forced = is_supervisor_pod(pod.name) || pod.is_on_silent_node;
      api.remove(path, {is_forced ? 0 : at_once ? std::optional(1) : std::nullopt});
      if (pod.needs_release) release_from_kueue(api, path);
    }
    return !found.empty();
  };
  if (!foreign_job.empty()) api.remove(foreign_job, {.uid = foreign_uid});
  const Instant give_up = now() + std::chrono::seconds(at_once ? 10 : 60);
  for (Backoff pause(std::chrono::milliseconds(10), std::chrono::seconds(1), 4);
       remove_pods() && now() < give_up;)
    pause.sleep();
  for (auto path = objects.rbegin(); path != objects.rend(); ++path) {
    try {
      api.remove(*path);
    } catch (const KubeError& error) {
      if (error.status() != 403) throw;  // Its owner takes it along.
    }
  }
}

}  // namespace covey
