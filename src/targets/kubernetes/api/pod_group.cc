#include "targets/kubernetes/api/pod_group.h"

#include "base/json.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {

Json pod_group_object(const PodGroup& group) {
  const bool is_volcano = group.scheduler == GangScheduler::kVolcano;
  if (!is_volcano && group.scheduler != GangScheduler::kCoscheduling) return nullptr;
  Json spec{{"minMember", group.min_members}};
  if (is_volcano) spec["queue"] = group.queue.empty() ? "default" : group.queue;
  if (is_volcano && !group.priority_class.empty()) spec["priorityClassName"] = group.priority_class;
  return {
      {"apiVersion", is_volcano ? "scheduling.volcano.sh/v1beta1" : "scheduling.x-k8s.io/v1alpha1"},
      {"kind", "PodGroup"},
      {"metadata", {{"name", group.name}}},
      {"spec", std::move(spec)}};
}

void join_pod_group(Json& pod, const PodGroup& group, const std::string& task) {
  const auto choose = [&](const char* scheduler) {
    if (text_in(pod, {"spec", "schedulerName"}).empty()) pod["spec"]["schedulerName"] = scheduler;
  };
  switch (group.scheduler) {
    case GangScheduler::kVolcano:
      choose("volcano");
      pod["metadata"]["annotations"][kVolcanoGroupAnnotation] = group.name;
      pod["metadata"]["annotations"]["volcano.sh/task-spec"] = task;
      break;
    case GangScheduler::kCoscheduling:
      choose("scheduler-plugins-scheduler");
      pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"] = group.name;
      break;
    case GangScheduler::kKueue:
      pod["metadata"]["labels"][kKueueQueueLabel] = group.queue;
      pod["metadata"]["labels"][kKueueGroupLabel] = group.name;
      pod["metadata"]["annotations"][kKueueCountAnnotation] = std::to_string(group.min_members);
      break;
    case GangScheduler::kNone:
      break;
  }
}

}  // namespace covey
