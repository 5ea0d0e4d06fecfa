#include "targets/kubernetes/operator/gang_scheduling.h"

#include "job/formats/kubernetes/pod_writer.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_group.h"

namespace covey {
namespace {

// A role that waits for another is not there to be placed, and would hold up the rest for ever.
int pods_at_start(const Job& job) {
  int pods = 0;
  for (const Role& role : job.roles) pods += role.depends_on.empty() ? role.replicas : 0;
  return pods;
}

Json resources_of_first(const Job& job, int pods) {
  Resources sum;
  std::map<std::string, int> gpus;
  for (const Role& role : job.roles) {
    const int count = role.depends_on.empty() ? std::min(role.replicas, pods) : 0;
    pods -= count;
    sum.cpu_millis += role.resources.cpu_millis * count;
    sum.memory_bytes += role.resources.memory_bytes * count;
    gpus[role.resources.gpu_resource()] += role.resources.gpus * count;
  }
  Json amounts = Json::object();
  if (sum.cpu_millis > 0) amounts["cpu"] = format_cpu(sum.cpu_millis);
  if (sum.memory_bytes > 0) amounts["memory"] = format_memory(sum.memory_bytes);
  for (const auto& [kind, count] : gpus) {
    if (count > 0) amounts[kind] = std::to_string(count);
  }
  return amounts;
}

}  // namespace

void arrange_gang_scheduling(Blueprint& blueprint) {
  const std::string& scheduler = blueprint.settings.gang_scheduler;
  if (scheduler.empty()) return;
  const JobHead& head = blueprint.head;
  const Job& job = blueprint.job();
  const bool is_volcano = scheduler == "volcano";
  const Json volcano = kept_for(job, "volcano");
  const Json policy = value_at(kept_for(job, "runPolicy"), {"schedulingPolicy"});
  const PodGroup group{
      .scheduler = is_volcano ? GangScheduler::kVolcano : GangScheduler::kCoscheduling,
      .name =
          head.family == Family::kVolcano && is_volcano ? head.name + "-" + head.uid : head.name,
      .min_members = std::min(blueprint.min_available, pods_at_start(job)),
      .queue = policy.contains("queue") ? text_in(policy, {"queue"}) : job.queue,
      .priority_class =
          text_in(policy, {"priorityClass"}) + text_in(volcano, {"priorityClassName"})};
  for (size_t index = 0; const Role& role : job.roles) {
    Json& pod = blueprint.roles[index++].pod;
    if (text_in(pod, {"spec", "schedulerName"}).empty()) pod["spec"]["schedulerName"] = scheduler;
    join_pod_group(pod, group, role.name);
  }
  const Json plain = pod_group_object(group);
  const std::string api_version = text_in(plain, {"apiVersion"});
  Json spec = plain["spec"];
  spec["minResources"] = policy.contains("minResources")
                             ? policy["minResources"]
                             : resources_of_first(job, group.min_members);
  if (is_volcano && volcano.contains("networkTopology"))
    spec["networkTopology"] = volcano["networkTopology"];
  if (!is_volcano && policy.contains("scheduleTimeoutSeconds"))
    spec["scheduleTimeoutSeconds"] = policy["scheduleTimeoutSeconds"];
  blueprint.objects.push_back(head.owned(api_version, "PodGroup", group.name));
  blueprint.objects.back()["spec"] = std::move(spec);
  blueprint.group_path =
      collection_path(api_version, "podgroups", head.in_namespace) + "/" + group.name;
}

}  // namespace covey
