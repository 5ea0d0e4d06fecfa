#include "targets/kubernetes/operator/pods.h"

#include <algorithm>

#include "base/format.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "job/spec/commands.h"
#include "job/spec/expansion.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/pod_edits.h"
#include "targets/kubernetes/operator/pod_table.h"
#include "targets/kubernetes/pods/agent_pod.h"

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

void mark_replica(const Blueprint& blueprint, const ReplicaRun& run, int retries, Json& metadata) {
  const Job& job = blueprint.job();
  const Role& role = job.roles[run.role];
  const std::string index = std::to_string(run.index);
  Json labels = role_labels(blueprint, role);
  Json annotations = Json::object();
  switch (blueprint.head.family) {
    case Family::kKubeflow:
    case Family::kMpiExec:
      if (role.name != "launcher") labels[kKubeflowIndex] = index;
      if (is_labelled_master(blueprint, run)) labels["training.kubeflow.org/job-role"] = "master";
      break;
    case Family::kMpiSsh:
      if (!option_of(job, "mpi", "launcherIsWorker").is_null()) {
        labels[kKubeflowIndex] = std::to_string(role.name == "launcher" ? 0 : run.index + 1);
      } else if (role.name != "launcher") {
        labels[kKubeflowIndex] = index;
      }
      break;
    case Family::kTrainer:
      labels["jobset.sigs.k8s.io/job-index"] = "0";
      labels["batch.kubernetes.io/job-completion-index"] = index;
      annotations = labels;
      break;
    case Family::kVolcano:
      labels["volcano.sh/task-index"] = index;
      labels["volcano.sh/queue-name"] = job.queue.empty() ? "default" : job.queue;
      annotations = labels;
      annotations["volcano.sh/job-version"] = std::to_string(retries);
      annotations["volcano.sh/job-retry-count"] = std::to_string(retries);
      annotations["volcano.sh/template-uid"] = job.name + "-" + role.name;
      labels["volcano.sh/job-namespace"] = blueprint.head.in_namespace;
      break;
    case Family::kCovey:
      labels["covey.dev/replica-index"] = index;
      break;
  }
  metadata["labels"].update(labels);
  metadata["annotations"].update(annotations);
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

void wire_container(const Blueprint& blueprint, const ReplicaRun& run, const ProcessPlan& process,
                    Json& container) {
  // Upstream's variables go last and win. Covey's go first, for the job's own to refer to.
  const Family family = blueprint.head.family;
  const Json own = family == Family::kCovey ? std::exchange(container["env"], nullptr) : Json();
  for (const Setting& setting : process.env)
    put_variable(container, setting.name, escape_references(setting.value));
  for (const Json& variable : own) container["env"].push_back(variable);
  if (family == Family::kTrainer)
    put_variable(container, "JOB_COMPLETION_INDEX", std::to_string(run.index));
  if (blueprint.head.kind->kind == "PaddleJob" && run.role == blueprint.leader && run.index == 0)
    address_paddle_master(container);
}

void wire_pod(const Blueprint& blueprint, const ReplicaRun& run, Json& pod) {
  const Role& role = blueprint.job().roles[run.role];
  ReplicaPlan plan = blueprint.planner->plan(role, run.index, run.attempt);
  for (ProcessPlan& process : plan.processes)
    std::erase_if(process.env, [&](const Setting& one) { return !reaches_pod(blueprint, one); });
  const ProcessPlan& first =
      plan.processes.at(plan.processes.size() - static_cast<size_t>(launched_per_replica(role)));
  const Family family = blueprint.head.family;
  Json& spec = pod["spec"];
  const bool only_main = is_among(blueprint.head.kind->kind, {"TFJob", "MPIJob", "TrainJob"});
  for (Json& container : spec["containers"]) {
    wire_container(blueprint, run, first, container);
    if (only_main) break;
  }
  if (family >= Family::kVolcano && spec.contains("initContainers")) {
    for (Json& container : spec["initContainers"]) wire_container(blueprint, run, first, container);
  }
  if (blueprint.has_agent) {
    run_alone_under_agent(pod, order_for_pod(role, run.index, run.attempt, plan),
                          blueprint.settings.agent_image);
  } else if (family == Family::kCovey && blueprint.job().command_of(role).empty()) {
    // A plugin may know what the role runs.
    for (const std::string& word : first.command.to_argv())
      main_container_in(pod)["command"].push_back(escape_references(word));
  }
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
  const JobHead& head = blueprint.head;
  switch (head.family) {
    case Family::kMpiSsh:
      return {{"training.kubeflow.org/job-name", head.name},
              {"training.kubeflow.org/job-role", role.name},
              {"training.kubeflow.org/operator-name", "mpi-operator"}};
    case Family::kTrainer:
      return {{"jobset.sigs.k8s.io/jobset-name", head.name},
              {"jobset.sigs.k8s.io/replicatedjob-name", role.name}};
    case Family::kVolcano:
      return {{"volcano.sh/job-name", head.name}, {"volcano.sh/task-spec", role.name}};
    case Family::kCovey:
      return {{"covey.dev/job-name", head.name}, {"covey.dev/replica-type", dns_label(role.name)}};
    default:
      return {{"training.kubeflow.org/job-name", head.name},
              {"training.kubeflow.org/operator-name", lower(head.kind->kind) + "-controller"},
              {"training.kubeflow.org/replica-type", role.name}};
  }
}

bool has_subdomain(const Blueprint& blueprint) {
  if (blueprint.head.family != Family::kVolcano) return contains(blueprint.job().hostname, ".");
  return std::ranges::count(blueprint.gang.plugins, "svc", &Gang::NamedPlugin::name) > 0;
}

Json make_pod(const Blueprint& blueprint, const ReplicaRun& run, int retries) {
  const Role& role = blueprint.job().roles.at(run.role);
  Json pod = blueprint.roles.at(run.role).pod;
  pod["metadata"]["name"] = pod_name_of(blueprint, role, run.index);
  pod["metadata"]["annotations"][kReplicaAnnotation] =
      replica_mark({role.name, run.index}, run.attempt, text_in(main_container_in(pod), {"name"}));
  mark_replica(blueprint, run, retries, pod["metadata"]);
  if (has_subdomain(blueprint)) {
    const Strings labels = split(blueprint.job().hostname_of(role, run.index), '.');
    pod["spec"]["hostname"] = labels.at(0);
    pod["spec"]["subdomain"] = labels.at(1);
  }
  wire_pod(blueprint, run, pod);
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
