#include "targets/kubernetes/operator/gang_scheduling.h"

#include "job/formats/kubernetes/pod_writer.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_group.h"

namespace covey {
namespace {

// A task's own `minAvailable` counts only if the job's covers them all. What is left of the job's
// goes first to the roles that start at once.
void choose_members(Blueprint& blueprint) {
  const std::vector<Role>& roles = blueprint.job().roles;
  const auto own_minimum = [&](size_t index) {
    const Json& stated = blueprint.roles[index].min_available;
    return stated.is_number_integer() ? stated.get<int>() : roles[index].replicas;
  };
  int left = blueprint.min_available;
  for (size_t index = 0; index < roles.size(); ++index) left -= own_minimum(index);
  const bool covers_tasks = left >= 0;
  if (!covers_tasks) left = blueprint.min_available;
  for (const bool waits : {false, true}) {
    for (size_t index = 0; index < roles.size(); ++index) {
      if (roles[index].depends_on.empty() == waits) continue;
      RoleBlueprint& role = blueprint.roles[index];
      role.least_members = covers_tasks ? own_minimum(index) : 0;
      role.gang_members = std::min(role.least_members + left, roles[index].replicas);
      left -= role.gang_members - role.least_members;
    }
  }
}

// A role that waits for another is not there to be placed, and would hold up the rest for ever.
int members_at_start(const Blueprint& blueprint, size_t role) {
  return blueprint.job().roles[role].depends_on.empty() ? blueprint.roles[role].gang_members : 0;
}

// Volcano's own jobs also have them under the names that a ResourceQuota uses.
Json resources_at_start(const Blueprint& blueprint) {
  Quantities requests;
  Quantities limits;
  for (size_t role = 0; role < blueprint.roles.size(); ++role) {
    const int count = members_at_start(blueprint, role);
    add_quantities(requests, blueprint.roles[role].requests, count);
    add_quantities(limits, limits_of(blueprint.roles[role].pod), count);
  }
  const int64_t pods = requests["pods"];
  requests.erase("pods");
  Quantities all = requests;
  if (blueprint.head.family != Family::kVolcano) return quantities_to_json(all);
  all["pods"] = all["count/pods"] = pods;
  for (const auto& [name, amount] : requests) all["requests." + name] = amount;
  for (const auto& [name, amount] : limits) {
    if (!contains(name, "/")) all["limits." + name] = amount;
  }
  return quantities_to_json(all);
}

}  // namespace

void arrange_gang_scheduling(Blueprint& blueprint) {
  choose_members(blueprint);
  int members = 0;
  for (size_t role = 0; role < blueprint.roles.size(); ++role)
    members += members_at_start(blueprint, role);
  const std::string& scheduler = blueprint.settings.gang_scheduler;
  if (scheduler.empty()) {
    if (blueprint.head.family != Family::kVolcano) return;
    if (members > 1) blueprint.gate = GateKind::kGang;
    blueprint.writes_group_status = blueprint.settings.has_pod_groups;
    if (!blueprint.writes_group_status) return;
  }
  const JobHead& head = blueprint.head;
  const Job& job = blueprint.job();
  const bool is_volcano = scheduler == "volcano" || scheduler.empty();
  const Json volcano = kept_for(job, "volcano");
  const Json policy = value_at(kept_for(job, "runPolicy"), {"schedulingPolicy"});
  const PodGroup group{
      .scheduler = is_volcano ? GangScheduler::kVolcano : GangScheduler::kCoscheduling,
      .name =
          head.family == Family::kVolcano && is_volcano ? head.name + "-" + head.uid : head.name,
      .min_members = members,
      .queue = policy.contains("queue") ? text_in(policy, {"queue"}) : job.queue,
      .priority_class =
          text_in(policy, {"priorityClass"}) + text_in(volcano, {"priorityClassName"})};
  for (size_t index = 0; const Role& role : job.roles) {
    Json& pod = blueprint.roles[index++].pod;
    if (text_in(pod, {"spec", "schedulerName"}).empty())
      pod["spec"]["schedulerName"] = scheduler.empty() ? "default-scheduler" : scheduler;
    join_pod_group(pod, group, role.name);
  }
  const Json plain = pod_group_object(group);
  const std::string api_version = text_in(plain, {"apiVersion"});
  Json spec = plain["spec"];
  spec["minResources"] =
      policy.contains("minResources") ? policy["minResources"] : resources_at_start(blueprint);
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
