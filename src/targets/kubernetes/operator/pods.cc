#include "targets/kubernetes/operator/pods.h"

#include <algorithm>

#include "base/format.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "job/spec/commands.h"
#include "job/spec/expansion.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/pods/agent_pod.h"
#include "targets/kubernetes/pods/pod_builder.h"
#include "targets/kubernetes/pods/pod_edits.h"

namespace covey {
namespace {

constexpr const char* kKubeflowIndex = "training.kubeflow.org/replica-index";

bool is_labelled_master(const Blueprint& blueprint, const ReplicaRun& run) {
  const std::string& role = blueprint.job().roles[run.role].name;
  const std::string_view kind = blueprint.head.kind->kind;
  if (kind == "MXJob") return role == "server";
  if (kind == "PaddleJob") return role == "master";
  return run.role == blueprint.leader && (run.index == 0 || role != "worker");
}

MarkValues values_of_role(const Blueprint& blueprint, const Role& role) {
  const JobHead& head = blueprint.head;
  const Job& job = blueprint.job();
  return {{"job", head.name},
          {"namespace", head.in_namespace},
          {"controller", lower(head.kind->kind) + "-controller"},
          {"queue", job.queue.empty() ? "default" : job.queue},
          {"role", role.name},
          {"roleLabel", dns_label(role.name)},
          {"task", job.name + "-" + role.name}};
}

MarkValues values_of_replica(const Blueprint& blueprint, const ReplicaRun& run, int retries) {
  const Role& role = blueprint.job().roles[run.role];
  MarkValues values = values_of_role(blueprint, role);
  values["index"] = std::to_string(run.index);
  values["retries"] = std::to_string(retries);
  if (is_labelled_master(blueprint, run)) values["master"] = "master";
  if (blueprint.head.family == Family::kMpiSsh &&
      !option_of(blueprint.job(), "mpi", "launcherIsWorker").is_null()) {
    values["workerIndex"] = std::to_string(role.name == "launcher" ? 0 : run.index + 1);
  } else if (role.name != "launcher") {
    values["workerIndex"] = values["index"];
  }
  return values;
}

// The plugins for ssh and MPI count on agents, so mpi_access.cc stands in for them.
bool reaches_pod(const Blueprint& blueprint, const Setting& setting) {
  if (setting.set_by == "spec" || setting.set_by == "ssh") return false;
  if (setting.set_by == "mpi") return setting.name == "MPI_HOST";
  if (setting.name == "COVEY_OUTPUT") return !setting.value.empty();
  return setting.name != "COVEY_HOSTS_DIR" || blueprint.head.family == Family::kCovey;
}

// PaddleJob's master has to be told its own address as a number.
void address_paddle_master(Json& container) {
  for (Json& variable : container["env"]) {
    if (variable["name"] != "PADDLE_MASTER" || !variable.contains("value")) continue;
    const std::string address = text_in(variable, {"value"});
    variable["value"] =
        "$(POD_IP_DUMMY)" + address.substr(std::min(address.rfind(':'), address.size()));
  }
  container["env"].insert(container["env"].begin(),
                          Json{{"name", "POD_IP_DUMMY"},
                               {"valueFrom", {{"fieldRef", {{"fieldPath", "status.podIP"}}}}}});
}

}  // namespace

std::string pod_name_of(const Blueprint& blueprint, const Role& role, int index) {
  // A Volcano task may give all of its pods one host name.
  if (blueprint.head.family == Family::kVolcano)
    return format("{}-{}-{}", blueprint.head.name, dns_label(role.name), index);
  const std::string host = blueprint.job().hostname_of(role, index);
  return host.substr(0, host.find('.'));
}

Json role_labels(const Blueprint& blueprint, const Role& role) {
  return marks_of(blueprint.head.conventions(), values_of_role(blueprint, role),
                  PodMark::kSelector);
}

bool has_subdomain(const Blueprint& blueprint) {
  if (blueprint.head.family != Family::kVolcano) return contains(blueprint.job().hostname, ".");
  return std::ranges::count(blueprint.gang.plugins, "svc", &Gang::NamedPlugin::name) > 0;
}

std::optional<int> rank_of_pod(const Blueprint& blueprint, const PodKey& key) {
  const Role& role = *blueprint.job().find_role(key.first);
  if (role.process_count() > 1) return std::nullopt;
  for (const ProcessPlan& process : blueprint.planner->plan(role, key.second, 1).processes) {
    if (process.rank) return process.rank;
  }
  return std::nullopt;
}

Json make_pod(const Blueprint& blueprint, const ReplicaRun& run, int retries) {
  const Role& role = blueprint.job().roles.at(run.role);
  Json pod = blueprint.roles.at(run.role).pod;
  pod["metadata"]["name"] = pod_name_of(blueprint, role, run.index);
  pod["metadata"]["annotations"][kReplicaAnnotation] =
      replica_mark({role.name, run.index}, run.attempt, text_in(main_container_in(pod), {"name"}));
  ReplicaPlan plan = blueprint.planner->plan(role, run.index, run.attempt);
  for (ProcessPlan& process : plan.processes) {
    std::erase_if(process.env, [&](const Setting& one) { return !reaches_pod(blueprint, one); });
    if (blueprint.head.family == Family::kTrainer)
      process.env.push_back({"JOB_COMPLETION_INDEX", std::to_string(run.index)});
  }
  ReplicaPodSpec spec{.conventions = blueprint.head.conventions(),
                      .marks = values_of_replica(blueprint, run, retries),
                      .agent_image = blueprint.settings.agent_image};
  const std::string_view kind = blueprint.head.kind->kind;
  if (kind == "TFJob") spec.conventions.wired = Wired::kMain;
  if (has_subdomain(blueprint)) {
    const Strings labels = split(blueprint.job().hostname_of(role, run.index), '.');
    spec.hostname = labels.at(0);
    spec.subdomain = labels.at(1);
  }
  if (spec.conventions.is_native) {
    spec.shared_memory = "";
    // A plugin may know what the role runs.
    if (blueprint.job().command_of(role).empty()) spec.start = PodStart::kDirectly;
  }
  LaunchReplica order;
  if (blueprint.has_agent) {
    spec.start = PodStart::kUnderAgent;
    order = order_for_pod(role, run.index, run.attempt, plan);
  }
  build_pod(pod, spec, plan, order);
  if (kind == "PaddleJob" && run.role == blueprint.leader && run.index == 0) {
    for (Json& container : pod["spec"]["containers"]) address_paddle_master(container);
  }
  return pod;
}

Json make_headless_service(const JobHead& head, const std::string& name, Json selector) {
  Json service = head.owned("v1", "Service", name);
  // Ranks look each other up while they start, before a readiness probe could pass.
  service["spec"] = {
      {"clusterIP", "None"}, {"publishNotReadyAddresses", true}, {"selector", std::move(selector)}};
  return service;
}

Json make_service_for(const Blueprint& blueprint, const ReplicaRun& run, const Json& pod) {
  Json labels = role_labels(blueprint, blueprint.job().roles.at(run.role));
  labels[kKubeflowIndex] = std::to_string(run.index);
  Json service = make_headless_service(blueprint.head, name_in(pod), labels);
  service["metadata"]["labels"].update(labels);
  for (const Json& port : value_at(pod["spec"]["containers"][0], {"ports"})) {
    const int64_t number = number_in(port, {"containerPort"});
    const std::string name = text_in(port, {"name"});
    const std::string protocol = text_in(port, {"protocol"});
    Json& ports = service["spec"]["ports"];
    // A pod may list a number twice, and a Service may not.
    const auto is_same = [&](const Json& other) { return other["port"] == number; };
    if (std::any_of(ports.begin(), ports.end(), is_same)) continue;
    ports.push_back({{"name", name.empty() ? format("port-{}", number) : name},
                     {"port", number},
                     {"protocol", protocol.empty() ? "TCP" : protocol}});
  }
  return service;
}

}  // namespace covey
