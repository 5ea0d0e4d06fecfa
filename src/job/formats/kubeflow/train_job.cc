// Kubeflow Trainer: a runtime's JobSet, with a TrainJob's changes applied, read as a Job.

#include <algorithm>

#include "base/format.h"
#include "job/formats/kubeflow/batch_job.h"
#include "job/formats/kubeflow/readers.h"
#include "job/formats/kubeflow/runtimes.h"
#include "job/spec/limits.h"
#include "job/spec/objects.h"

namespace covey {
namespace {

// Returns the role that the policy's `numNodes` sizes, or "".
std::string read_replicated_jobs(const Field& list, Job& job) {
  std::string trainer;
  job.where.record("roles", list.place());
  if (list.items().empty()) list.error("a replicated job is required here");
  for (const Field& item : list.items()) {
    Fields fields(item, kLenient);
    fields.accept({"groupName"});
    Role& role =
        add_role(job, fields.required("name").text().value_or("node"), item, fields["replicas"], 1);
    const std::string step = step_of(item.node());
    const Field deadline =
        read_batch_job(fields["template"]["spec"], step == "trainer" ? "node" : step, job, role);
    if (list.node().items.size() == 1) {
      job.timeout = read_seconds(deadline);
    } else if (deadline) {
      deadline.warning("has no effect: Covey has no deadline for one role of several",
                       "give the TrainJob an activeDeadlineSeconds, or pass --timeout");
    }
    for (const Field& dependency : fields["dependsOn"].items()) {
      Fields other(dependency, kLenient);
      const bool complete = other["status"].one_of({"Ready", "Complete"}) == 1;
      role.depends_on.push_back({lower(other["name"].text().value_or("")),
                                 complete ? Milestone::kSucceeded : Milestone::kStarted});
    }
    if (step == "trainer") trainer = role.name;
  }
  return job.find_role("node") != nullptr ? "node" : trainer;
}

void read_success_policy(const Field& field, Job& job) {
  Fields fields(field, kLenient);
  const bool any = fields["operator"].one_of({"All", "Any"}) == 1;
  const Strings targets = fields["targetReplicatedJobs"].texts();
  for (Role& role : job.roles) {
    const bool awaited = std::ranges::any_of(job.roles, [&](const Role& other) {
      return std::ranges::any_of(other.depends_on, [&](const Dependency& dependency) {
        return dependency.role == role.name && dependency.until == Milestone::kSucceeded;
      });
    });
    if (!targets.empty() && std::ranges::count(targets, role.name) == 0) {
      if (!awaited) role.completion = Completion::kService;
    } else if (any) {
      role.rules.push_back({.when = Trigger::kRoleSucceeded, .then = Action::kSucceed});
    }
  }
}

// Claims that the JobSet would create, as objects of the job and volumes of every role.
void read_claim_policies(const Field& list, Job& job) {
  for (const Field& policy : list.items()) {
    for (const Field& claim : policy["templates"].items()) {
      const std::string name = claim["metadata"]["name"].text().value_or("");
      const Node claim_name = Node::string(name + "-" + job.name);
      add_claim(job, claim_name.text, claim["spec"].node());
      for (Role& role : job.roles) {
        Node& volumes = role.pod.at("spec").at("volumes");
        if (!volumes.is_list()) volumes = Node::list();
        volumes.items.emplace_back().at("name") = Node::string(name);
        volumes.items.back().at("persistentVolumeClaim").at("claimName") = claim_name;
      }
    }
  }
}

void read_startup_policy(const Field& field, Job& job) {
  Fields fields(field, kLenient);
  if (fields["startupPolicyOrder"].one_of({"AnyOrder", "InOrder"}) != 1) return;
  for (size_t i = 1; i < job.roles.size(); ++i) {
    if (job.roles[i].depends_on.empty())
      job.roles[i].depends_on.push_back({job.roles[i - 1].name, Milestone::kStarted});
  }
}

void read_failure_policy(const Field& field, Job& job) {
  Fields fields(field, kLenient);
  fields.accept({"restartStrategy"});
  job.retries.max = fields["maxRestarts"].integer(0).value_or(0);
  if (const Field rules = fields["rules"])
    rules.warning("these are not applied: any failure counts against maxRestarts");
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
  const std::string node = read_replicated_jobs(job_set["replicatedJobs"], job);
  read_success_policy(job_set["successPolicy"], job);
  read_claim_policies(job_set["volumeClaimPolicies"], job);
  read_startup_policy(job_set["startupPolicy"], job);
  read_failure_policy(job_set["failurePolicy"], job);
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
