#include "job/formats/kubeflow/runtimes.h"

#include <algorithm>

#include "base/format.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/formats/yaml_reader.h"

namespace covey {
namespace {

constexpr std::string_view kStepLabel = "trainer.kubeflow.org/trainjob-ancestor-step";

std::string replicated_job(std::string_view name, std::string_view step,
                           std::string_view container) {
  const std::string metadata =
      step.empty() ? "" : format("metadata: {{labels: {{{}: {}}}}}, ", kStepLabel, step);
  return format("{{name: {}, template: {{{}spec: {{template: {{spec: {{containers: [{}]}}}}}}}}}}",
                name, metadata, container);
}

Node make_runtime(const std::string& name, std::string_view policy, const std::string& job_set) {
  Diagnostics none;
  const auto source = std::make_shared<Source>(
      Source{format("<runtime {}>", name),
             format("spec: {{mlPolicy: {{{}}}, template: {{spec: {{{}}}}}}}", policy, job_set)});
  return parse_yaml(source, none).value().at(0);
}

Node single_job_runtime(const std::string& name, std::string_view policy, std::string_view image) {
  const std::string container =
      image.empty() ? "{name: node}" : format("{{name: node, image: '{}'}}", image);
  return make_runtime(name, policy,
                      format("replicatedJobs: [{}]", replicated_job("node", "trainer", container)));
}

// Kubernetes' strategic merge, near enough: lists of named things merge by name.
void merge(Node& base, const Node& patch, std::string_view key = {}) {
  if (base.is_map() && patch.is_map()) {
    for (const Node::Entry& entry : patch.entries) {
      const bool is_new = base.find(entry.key) == nullptr;
      merge(base.at(entry.key), entry.value, entry.key);
      if (is_new) base.entries.back().key_location = entry.key_location;
    }
    return;
  }
  const char* identity = key == "volumeMounts" ? "mountPath" : "name";
  const auto named = [&](const Node& item) { return item.find(identity) != nullptr; };
  if (!base.is_list() || !patch.is_list() || !std::ranges::all_of(patch.items, named)) {
    if (!patch.is_null()) base = patch;
    return;
  }
  for (const Node& item : patch.items) {
    const auto same = std::ranges::find_if(base.items, [&](const Node& other) {
      return named(other) && other.find(identity)->text == item.find(identity)->text;
    });
    if (same == base.items.end()) {
      base.items.push_back(item);
    } else if (key == "env") {
      *same = item;
    } else {
      merge(*same, item);
    }
  }
}

std::vector<Node>& replicated_jobs(Node& runtime_spec) {
  return runtime_spec.at("template").at("spec").at("replicatedJobs").items;
}

Node& pod_of(Node& replicated_job) {
  return replicated_job.at("template").at("spec").at("template");
}

std::string name_of_item(const Node& item) {
  const Node* name = item.find("name");
  return name != nullptr ? name->text : "";
}

// Null if the replicated job has no container.
Node* container_of(Node& replicated_job, std::string_view name) {
  std::vector<Node>& containers = pod_of(replicated_job).at("spec").at("containers").items;
  const auto found = std::ranges::find(containers, name, name_of_item);
  if (found != containers.end()) return &*found;
  return containers.empty() ? nullptr : containers.data();
}

void put(Node& container, std::string_view key, const Field& value) {
  if (!value) return;
  merge(container.at(key), value.node(), key);
  // So that a message points into the user's file, and not into the runtime.
  std::ranges::find(container.entries, key, &Node::Entry::key)->key_location =
      value.key_place().location;
}

void apply_trainer(const Field& field, Node& runtime_spec) {
  Fields trainer(field, kLenient);
  trainer.accept({"image", "command", "args", "env", "resourcesPerNode"});
  Node& policy = runtime_spec.at("mlPolicy");
  if (trainer["numNodes"].integer(1)) policy.at("numNodes") = trainer["numNodes"].node();
  const bool is_mpi = policy.find("mpi") != nullptr;
  if (const Field processes = trainer["numProcPerNode"];
      processes && (is_mpi || policy.find("torch") != nullptr)) {
    policy.at(is_mpi ? "mpi" : "torch").at("numProcPerNode") = processes.node();
  } else if (processes) {
    processes.warning("has no effect, because the runtime has no torch or mpi policy");
  }
  for (Node& job : replicated_jobs(runtime_spec)) {
    const bool trains = step_of(job) == "trainer";
    Node* container = container_of(job, "node");
    if (container == nullptr || !(trains || (is_mpi && name_of_item(job) == "node"))) continue;
    put(*container, "image", trainer["image"]);
    put(*container, "env", trainer["env"]);
    put(*container, "resources", trainer["resourcesPerNode"]);
    if (!trains) continue;
    put(*container, "command", trainer["command"]);
    put(*container, "args", trainer["args"]);
  }
}

void apply_initializer(const Field& field, const std::string& step, Node& runtime_spec) {
  if (!field) return;
  Fields initializer(field, kLenient);
  initializer.accept({"storageUri", "env", "secretRef"});
  std::vector<Node>& jobs = replicated_jobs(runtime_spec);
  const auto job = std::ranges::find(jobs, step, step_of);
  Node* container = job != jobs.end() ? container_of(*job, step) : nullptr;
  if (container == nullptr) {
    field.warning(format("the runtime has no {}, so this has no effect", step));
    return;
  }
  if (const Field uri = initializer["storageUri"]) {
    Node env = Node::list();
    env.items.emplace_back().at("name") = Node::plain("STORAGE_URI", uri.node().location);
    env.items.back().at("value") = uri.node();
    merge(container->at("env"), env, "env");
  }
  put(*container, "env", initializer["env"]);
  if (const Field secret = initializer["secretRef"]) {
    Node& list = container->at("envFrom");
    if (!list.is_list()) list = Node::list();
    list.items.emplace_back().at("secretRef") = secret.node();
  }
}

// `podSpecOverrides` holds a pod's spec, and `podTemplateOverrides` a whole template.
void apply_override(const Field& item, bool is_template, Node& runtime_spec) {
  Node patch = item.node();
  patch.erase("targetJobs");
  std::vector<Node>& jobs = replicated_jobs(runtime_spec);
  for (const Field& target : item["targetJobs"].items()) {
    const auto job = std::ranges::find(jobs, target["name"].node().text, name_of_item);
    if (job == jobs.end()) {
      target.warning("the runtime has no such replicated job");
    } else {
      merge(is_template ? pod_of(*job) : pod_of(*job).at("spec"), patch);
    }
  }
}

void apply_patch(const Field& item, Node& runtime_spec) {
  Fields patch(item, kLenient);
  patch.accept({"manager", "time"});
  const Field job_set = patch["trainingRuntimeSpec"]["template"];
  std::vector<Node>& jobs = replicated_jobs(runtime_spec);
  for (const Field& change : job_set["spec"]["replicatedJobs"].items()) {
    const auto job = std::ranges::find(jobs, change["name"].node().text, name_of_item);
    if (job == jobs.end()) {
      change["name"].warning("the runtime has no such replicated job");
    } else {
      merge(*job, change.node());
    }
  }
  put(runtime_spec.at("template"), "metadata", job_set["metadata"]);
}

}  // namespace

std::optional<Node> built_in_runtime(const std::string& name) {
  if (name == "torch-distributed") return single_job_runtime(name, "torch: {}", "pytorch/pytorch");
  if (name == "jax-distributed") return single_job_runtime(name, "jax: {}", "");
  if (name == "xgboost-distributed") return single_job_runtime(name, "xgboost: {}", "");
  if (name != "mpi-distributed" && name != "deepspeed-distributed" && name != "mlx-distributed") {
    return std::nullopt;
  }
  return make_runtime(
      name, "mpi: {runLauncherAsNode: true}",
      format("successPolicy: {{targetReplicatedJobs: [launcher]}}, replicatedJobs: [{}, {}]",
             replicated_job("launcher", "trainer", "{name: node}"),
             replicated_job("node", "", "{name: node, command: [/usr/sbin/sshd, -De]}")));
}

Node bare_runtime() { return single_job_runtime("unknown", "", ""); }

std::string step_of(const Node& replicated_job) {
  Diagnostics ignored;
  const Field job(replicated_job, "", ignored);
  if (const Field label = job["template"]["metadata"]["labels"][kStepLabel])
    return label.node().text;
  // The first versions went by name.
  const std::string name = name_of_item(replicated_job);
  return name == "trainer-node" ? "trainer" : (name.ends_with("-initializer") ? name : "");
}

void apply_train_job(Fields& spec, Node& runtime_spec) {
  std::vector<Node>& jobs = replicated_jobs(runtime_spec);
  if (std::ranges::count(jobs, "trainer", step_of) == 0) {
    const bool has_launcher = std::ranges::count(jobs, "launcher", name_of_item) > 0;
    const auto usual = std::ranges::find(jobs, has_launcher ? "launcher" : "node", name_of_item);
    if (usual != jobs.end())
      usual->at("template").at("metadata").at("labels").at(kStepLabel) = Node::plain("trainer");
  }
  for (const Field& item : spec["podSpecOverrides"].items())
    apply_override(item, false, runtime_spec);
  for (const Field& item : spec["podTemplateOverrides"].items())
    apply_override(item, true, runtime_spec);
  for (const Field& item : spec["runtimePatches"].items()) apply_patch(item, runtime_spec);
  apply_trainer(spec["trainer"], runtime_spec);
  Fields initializer(spec["initializer"], kLenient);
  apply_initializer(initializer["dataset"], "dataset-initializer", runtime_spec);
  apply_initializer(initializer["model"], "model-initializer", runtime_spec);
  apply_initializer(spec["datasetConfig"], "dataset-initializer", runtime_spec);
  apply_initializer(spec["modelConfig"]["input"], "model-initializer", runtime_spec);
}

}  // namespace covey
