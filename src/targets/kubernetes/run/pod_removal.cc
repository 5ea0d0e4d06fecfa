#include "targets/kubernetes/run/pod_removal.h"

#include <algorithm>

#include "base/json.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"

namespace covey {
namespace {

constexpr const char* kKueueFinalizer = "kueue.x-k8s.io/managed";

}  // namespace

bool is_only_held(const Json& pod) {
  return number_in(pod, {"metadata", "deletionGracePeriodSeconds"}, -1) == 0 &&
         !value_at(pod, {"metadata", "finalizers"}).empty();
}

bool is_node_silent(const Json& pod) {
  // A kubelet would give a reason, and only it changes the other condition.
  const Json& ready = condition_in(pod, "Ready");
  return text_in(ready, {"status"}) == "False" && text_in(ready, {"reason"}).empty() &&
         has_condition(pod, "ContainersReady");
}

bool is_held_in_vain(const Json& pod) {
  return is_only_held(pod) && !is_finished(pod) &&
         std::ranges::count(pod["metadata"]["finalizers"], Json(kKueueFinalizer)) > 0;
}

void release_from_kueue(KubeApi& api, const std::string& path) {
  try {
    api.patch(path,
              {{"metadata", {{"$deleteFromPrimitiveList/finalizers", Strings{kKueueFinalizer}}}}},
              PatchType::kStrategic);
  } catch (const KubeError& error) {
    if (error.status() != 403 && error.status() != 404) throw;
  }
}

}  // namespace covey
