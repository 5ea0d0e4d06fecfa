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
    if (is_supervisor_pod(name_in(pod)) && !is_finished(pod))
      running[generation_of(pod)] = name_in(pod);
  });
  return running.empty() ? "" : running.begin()->second;
}

void ClusterObjects::clear(KubeApi& api, bool at_once) const {
  if (objects.empty()) return;
  const auto remove_pods = [&] {
    Strings names;
    api.list(pods, by_label(selector), [&](const Json& pod) { names.push_back(name_in(pod)); });
    // The supervisor first, or it would replace the others.
    std::ranges::partition(names, is_supervisor_pod);
    for (const std::string& name : names) {
      // It holds nothing that another pod waits for.
      const bool is_light = is_supervisor_pod(name);
      api.remove(pods + "/" + name, {is_light ? 0 : at_once ? std::optional(1) : std::nullopt});
    }
    return !names.empty();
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
