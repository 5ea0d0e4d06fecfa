#include "targets/kubernetes/pods/helper_pods.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "system/os/file.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_secrets.h"
#include "targets/kubernetes/pods/agent_pod.h"
#include "targets/kubernetes/pods/manifests.h"

namespace covey {
namespace {

constexpr const char* kGenerationLabel = "covey.dev/generation";

Json model_for_helpers(const PodJob& job) {
  const auto& roles = job.gang.job.roles;
  const auto with_agent = std::ranges::find_if(
      roles, [&](const Role& role) { return role.replicas > 0 && takes_agent(job, role); });
  return template_of(job, with_agent != roles.end() ? *with_agent : roles.front());
}

// Nodes with a device are often tainted with its name, and admission gives the toleration only to
// the pods that ask for the device.
void tolerate_devices_of(const Json& model, Json& pod) {
  for (const Json& container : model["spec"]["containers"]) {
    for (const auto& [name, count] : value_at(container, {"resources", "limits"}).items()) {
      const Json toleration{{"key", name}, {"operator", "Exists"}, {"effect", "NoSchedule"}};
      if (contains(name, "/") &&
          std::ranges::count(value_at(pod, {"spec", "tolerations"}), toleration) == 0)
        pod["spec"]["tolerations"].push_back(toleration);
    }
  }
}

// It goes where the job's first pod may go, under the same security settings.
Json helper_pod(const PodJob& job, const std::string& name, const Json& limits) {
  const Json model = model_for_helpers(job);
  const Json& first = model["spec"]["containers"][0];
  Json pod = object_heading(job, "v1", "Pod", name);
  pod["metadata"]["annotations"] = {{"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"},
                                    {"karpenter.sh/do-not-disrupt", "true"}};
  const std::string& agent_image = job.options.agent_image;
  Json container{
      {"name", "covey"},
      {"image", agent_image.empty() ? text_in(first, {"image"}) : agent_image},
      {"resources", {{"requests", {{"cpu", "10m"}, {"memory", "32Mi"}}}, {"limits", limits}}},
      // An image for GPUs would otherwise be shown all of its node's.
      {"env", Json::array({{{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "void"}}})}};
  for (const char* key : {"securityContext", "imagePullPolicy"}) {
    if (first.contains(key)) container[key] = first[key];
  }
  pod["spec"] = {{"containers", Json::array({container})}, {"enableServiceLinks", false}};
  for (const char* key : {"imagePullSecrets", "nodeSelector", "tolerations", "securityContext",
                          "priorityClassName"}) {
    if (model["spec"].contains(key)) pod["spec"][key] = model["spec"][key];
  }
  // Without a selector it is free to run on a cheaper node.
  if (pod["spec"].contains("nodeSelector")) tolerate_devices_of(model, pod);
  if (job.options.supervisor_pod.is_map()) {
    pod["spec"].erase("nodeSelector");
    pod["spec"].erase("tolerations");
    Json stated = node_to_json(job.options.supervisor_pod);
    lay_beneath(stated, pod);
    return stated;
  }
  return pod;
}

// Those that a supervisor reads, to mask the logs of containers that have no agent.
std::set<std::string> objects_to_mask(const PodJob& job, Strings (*behind_logs)(const Json&)) {
  std::set<std::string> names;
  for (const Role& role : job.gang.job.roles) {
    Json pod = template_of(job, role);
    if (takes_agent(job, role)) add_key(job, pod);
    for (std::string& name : behind_logs(pod)) names.insert(std::move(name));
  }
  return names;
}

}  // namespace

std::string account_of(const PodJob& job) {
  const Json model = model_for_helpers(job);
  for (const char* key : {"serviceAccountName", "serviceAccount"}) {
    if (std::string name = text_in(model, {"spec", key}); !name.empty()) return name;
  }
  return "default";
}

Json supervisor_pod_of(const PodJob& job, const std::string& account) {
  int64_t replicas = 0;
  for (const Role& role : job.gang.job.roles) replicas += role.replicas;
  Json pod = helper_pod(job, job.terms.base + "-supervisor",
                        {{"cpu", "1"}, {"memory", format("{}Mi", 256 + replicas)}});
  pod["spec"].update(
      {{"serviceAccountName", account},
       {"automountServiceAccountToken", true},
       {"restartPolicy", "OnFailure"},
       // It ends as soon as a successor has the job, and that may have to wait for room.
       {"terminationGracePeriodSeconds", 3600}});
  start_with(pod, StaticProgram::kSupervisor, {"__supervise"}, job.options.agent_image);
  add_key(job, pod);
  pod["spec"]["containers"][0]["env"].push_back(
      {{"name", "COVEY_ROOT"}, {"value", job.terms.base}});
  pod["spec"]["containers"][0]["env"].push_back(
      {{"name", "COVEY_POD"}, {"valueFrom", {{"fieldRef", {{"fieldPath", "metadata.name"}}}}}});
  pod["spec"]["containers"][0]["env"].push_back(
      {{"name", kDiskLimitVariable},
       {"valueFrom", {{"resourceFieldRef", {{"resource", "limits.ephemeral-storage"}}}}}});
  return pod;
}

Json with_disk_for_logs(Json supervisor_pod) {
  Json& resources = supervisor_pod["spec"]["containers"][0]["resources"];
  // A limit by itself is a request too.
  if (!resources["limits"].contains("ephemeral-storage"))
    resources["requests"].emplace("ephemeral-storage", "1Gi");
  return supervisor_pod;
}

Json successor_of(Json first, const PodJob& job, int generation) {
  first["metadata"]["name"] = format("{}-g{}-supervisor", job.terms.base, generation);
  first["metadata"]["labels"][kGenerationLabel] = std::to_string(generation);
  return first;
}

bool is_supervisor_pod(const std::string& name) { return name.ends_with("-supervisor"); }

int generation_of(const Json& supervisor_pod) {
  return static_cast<int>(
      parse_integer(text_in(supervisor_pod, {"metadata", "labels", kGenerationLabel})).value_or(0));
}

Json output_pod_of(const PodJob& job) {
  Json pod = helper_pod(job, job.terms.base + "-cp", {{"cpu", "1"}, {"memory", "256Mi"}});
  pod["metadata"].erase("ownerReferences");
  Json& spec = pod["spec"];
  spec.update({{"restartPolicy", "Never"}, {"terminationGracePeriodSeconds", 1}});
  // The job's account has the pull secrets for its image, and may be what its volume trusts.
  spec.emplace("serviceAccountName", account_of(job));
  spec.emplace("automountServiceAccountToken", false);
  const auto mount = [&](const Json& volume, Json place) {
    spec["volumes"].push_back(volume);
    place["readOnly"] = true;
    spec["containers"][0]["volumeMounts"].push_back(std::move(place));
  };
  start_with(pod, StaticProgram::kAgent, {"__gate", std::to_string(kUsualGatePort)},
             job.options.agent_image);
  if (!job.terms.output_claim.empty()) {
    mount({{"name", "output"}, {"persistentVolumeClaim", {{"claimName", job.terms.output_claim}}}},
          {{"name", "output"}, {"mountPath", kPodOutput}});
    return pod;
  }
  for (const Role& role : job.gang.job.roles) {
    const Json model = template_of(job, role);
    for (const Json& place : value_at(model["spec"]["containers"][0], {"volumeMounts"})) {
      if (!lies_within(job.terms.output, text_in(place, {"mountPath"}))) continue;
      for (const Json& volume : value_at(model, {"spec", "volumes"})) {
        if (text_in(volume, {"name"}) == text_in(place, {"name"})) mount(volume, place);
      }
      return pod;
    }
  }
  return pod;
}

Json supervisor_role_of(const PodJob& job, bool may_patch) {
  const auto rule = [](const Strings& resources, const Strings& verbs) {
    return Json{{"apiGroups", Strings{""}}, {"resources", resources}, {"verbs", verbs}};
  };
  Json role = object_heading(job, "rbac.authorization.k8s.io/v1", "Role", job.terms.base);
  role["rules"] = Json::array({rule({"pods"}, {"create", "delete", "get", "list", "watch"}),
                               rule({"pods/log"}, {"get"}), rule({"events"}, {"list"}),
                               rule({"configmaps"}, {"delete"})});
  role["rules"].back()["resourceNames"] = Strings{job.terms.base};
  if (may_patch && job.options.gang == GangScheduler::kKueue)
    role["rules"].push_back(rule({"pods"}, {"patch"}));
  if (may_patch) {
    role["rules"].push_back(rule({"configmaps"}, {"patch"}));
    role["rules"].back()["resourceNames"] = Strings{state_map_of(job)};
  }
  if (job.options.agent_image.empty())
    role["rules"].push_back(rule({"pods/exec"}, {"create", "get"}));
  for (const auto& [resource, names] :
       {std::pair("secrets", objects_to_mask(job, secrets_behind_logs)),
        std::pair("configmaps", objects_to_mask(job, config_maps_behind_logs))}) {
    if (names.empty()) continue;
    role["rules"].push_back(rule({resource}, {"get"}));
    role["rules"].back()["resourceNames"] = names;
  }
  return role;
}

}  // namespace covey
