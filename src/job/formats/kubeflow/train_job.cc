// Kubeflow Trainer: a runtime's JobSet, with a TrainJob's changes applied, read as a Job.

#include <algorithm>

#include "base/format.h"
#include "job/formats/batch/job_set_policies.h"
#include "job/formats/kubeflow/readers.h"
#include "job/formats/kubeflow/runtimes.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

// Trainer sets the counts of these Jobs itself, so each replicated job is one role.
void read_trainer_pods(const Field& spec, const BatchSetting& setting, Job& job, Role& role) {
  Fields batch(spec, kLenient);
  batch.accept({"completionMode", "activeDeadlineSeconds"});
  for (const char* key : {"backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"}) {
    if (batch[key]) batch[key].warning("has no effect in Covey");
  }
  const int pods = batch["parallelism"].integer(1, kMaxProcesses).value_or(1);
  if (batch["completions"].integer(0).value_or(pods) != pods)
    batch["completions"].warning("has no effect: Covey runs `parallelism` pods, once each");
  role.replicas =
      static_cast<int>(std::min<int64_t>(int64_t{role.replicas} * pods, kMaxProcesses + 1));
  read_batch_pods(batch, setting, job, role);
}

// Returns the role that the policy's `numNodes` sizes, or "".
std::string read_replicated_jobs(Fields& job_set, Job& job) {
  std::string trainer;
  const Field list = job_set["replicatedJobs"];
  JobSetPolicies policies(job_set, JobSetPolicies::Use::kInRuntime);
  job.where.record("roles", list.place());
  if (list.items().empty()) list.error("a replicated job is required here");
  for (const Field& item : list.items()) {
    Fields fields(item, kLenient);
    fields.accept({"groupName", "dependsOn"});
    const std::string name = fields.required("name").text().value_or("node");
    Role& role = add_role(job, name, item, fields["replicas"], 1);
    const std::string step = step_of(item.node());
    const Field spec = fields["template"]["spec"];
    read_trainer_pods(
        spec, {step == "trainer" ? "node" : step, false, policies.on_failure_of(name)}, job, role);
    policies.read_deadline(spec["activeDeadlineSeconds"], list.node().items.size() == 1, job);
    policies.add(item, {role.name});
    if (step == "trainer") trainer = role.name;
  }
  policies.apply_to(job);
  return job.find_role("node") != nullptr ? "node" : trainer;
}

// Every container of a node has the variables already.
void check_env_injection(const Field& field, const Role& node) {
  Fields fields(field, kLenient);
  for (const Field& target : fields["targets"].items()) {
    if (target["jobName"].text() == node.name) continue;
    target.warning(
        format("has no effect: Covey gives PET_* only to the containers of {}", quote(node.name)));
  }
}

void read_torch(const Field& field, Role& node, Node& options) {
  Fields torch(field, kLenient);
  check_env_injection(torch["envInjection"], node);
  if (const Field elastic = torch["elasticPolicy"])
    elastic.warning("has no effect: the job runs numNodes nodes");
  const Field processes = torch["numProcPerNode"];
  const std::string word = lower(processes ? processes.node().text : "auto");
  if (word != "auto" && word != "cpu" && word != "gpu") {
    node.processes = processes.integer(1).value_or(1);
  } else if (node.resources.gpus > 0 && word != "cpu") {
    node.process_per_gpu = true;
    options.at("nprocPerNode") = Node::plain(word);
  } else {
    node.processes = static_cast<int>(
        std::clamp<int64_t>((node.resources.cpu_millis + 999) / 1000, 1, kMaxProcesses));
  }
}

void read_mpi(const Field& field, Role& node, Node& options) {
  Fields mpi(field, kLenient);
  mpi.accept({"mpiImplementation", "sshAuthMountPath"});
  node.processes = mpi["numProcPerNode"].integer(1).value_or(1);
  node.process_per_gpu = node.processes == 1 && node.resources.gpus > 0;
  if (!mpi["runLauncherAsNode"].boolean().value_or(false)) return;
  options.at("launcherIsWorker") = Node::plain("true");
  node.replicas = std::max(node.replicas - 1, 1);
}

void read_ml_policy(const Field& field, Role* node, Job& job) {
  Fields policy(field, kLenient);
  const auto nodes = policy["numNodes"].integer(1);
  if (node != nullptr && nodes) node->replicas = *nodes;
  for (const auto& [key, framework] :
       {std::pair{"torch", "pytorch"}, {"mpi", "mpi"}, {"jax", "jax"}, {"xgboost", "xgboost"}}) {
    const Field settings = policy[key];
    if (field.node().find(key) == nullptr || node == nullptr) continue;
    if (job.framework != "none") settings.error("a runtime has only one framework");
    job.framework = framework;
    Node& options = plugin_options(job, framework);
    options.at("variables") = Node::plain("trainer");
    options.at("worker") = Node::plain(node->name);
    if (job.framework == "pytorch") read_torch(settings, *node, options);
    if (job.framework == "mpi") read_mpi(settings, *node, options);
    if (job.framework == "xgboost") node->process_per_gpu = node->resources.gpus > 0;
  }
  if (policy["flux"])
    policy["flux"].warning("Covey starts no Flux instance; each node runs the command");
}

void read_runtime_spec(const Field& field, Job& job) {
  Fields spec(field, kLenient);
  keep(job, "trainer", spec["podGroupPolicy"]);
  keep(job, "trainer", spec["template"]["metadata"]);
  Fields job_set(spec["template"]["spec"], kLenient);
  for (const char* key : {"network", "startupPolicy", "coordinator", "ttlSecondsAfterFinished",
                          "suspend", "managedBy"}) {
    keep(job, "trainer", job_set[key]);
  }
  const std::string node = read_replicated_jobs(job_set, job);
  job.hostname =
      "{job}-{role}-0-{replica}." + job_set["network"]["subdomain"].text().value_or("{job}");
  plugin_options(job, "env").at("taskIndex") = Node::plain("false");
  drop_plugin(job, "svc");
  read_ml_policy(spec["mlPolicy"], job.find_role(node), job);
}

Node find_runtime(const Field& reference, const std::vector<const Node*>& runtimes) {
  Fields fields(reference, kLenient);
  fields.accept({"apiGroup"});
  const std::string name = fields.required("name").text().value_or("");
  const std::string kind = fields["kind"].text().value_or("ClusterTrainingRuntime");
  const Node* best = nullptr;
  for (const Node* runtime : runtimes) {
    const Field root(*runtime, "", reference.diagnostics());
    if (root["metadata"]["name"].node().text != name) continue;
    if (best == nullptr || root["kind"].node().text == kind) best = runtime;
  }
  if (best != nullptr) return *best;
  if (auto built_in = built_in_runtime(name)) return std::move(*built_in);
  if (!name.empty()) {
    fields["name"].warning(
        format("runtime {} is unknown, so the job is just `node` x numNodes", quote(name)),
        "pass the runtime's file with --runtime FILE");
  }
  return bare_runtime();
}

}  // namespace

Job read_train_job(const Field& root, const std::vector<const Node*>& runtimes) {
  Fields top(root, kLenient);
  Job job = start_import(top);
  Fields spec(top.required("spec"), kLenient);
  Node runtime = find_runtime(spec.required("runtimeRef"), runtimes);
  apply_train_job(spec, runtime.at("spec"));
  read_runtime_spec(Field(runtime, "runtime", root.diagnostics())["spec"], job);
  for (const Role& role : job.roles) {
    if (role.command.empty()) job.where.record("roles." + role.name, spec["trainer"].place());
  }
  if (const auto deadline = read_seconds(spec["activeDeadlineSeconds"]))
    job.timeout = std::min(*deadline, job.timeout.value_or(*deadline));
  for (const char* key : {"suspend", "managedBy", "labels", "annotations"})
    keep(job, "trainer", spec[key]);
  return job;
}

Job read_runtime(const Field& root) {
  Fields top(root, kLenient);
  Job job = start_import(top);
  job.is_template = true;
  read_runtime_spec(top.required("spec"), job);
  return job;
}

}  // namespace covey
