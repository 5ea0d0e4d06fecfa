#include <algorithm>

#include "job/formats/batch/batch_job.h"
#include "job/formats/kubeflow/readers.h"

namespace covey {
namespace {

// The v1alpha1 operator's stock setting.
constexpr int kGpusPerNode = 8;

// v1alpha1 has one template. The launcher runs its command, and the workers get its resources.
void read_single_template(Fields& spec, Job& job, KubeflowPolicy& policy) {
  const Field pod = spec["template"];
  Role& launcher = add_role(job, "launcher", pod, spec.field()["launcher"], 1);
  import_pod(pod, "", job, launcher);
  Role worker = launcher;
  launcher.resources = {};
  worker.command = {};
  if (Node* containers = worker.pod.is_map() ? worker.pod.at("spec").find("containers") : nullptr) {
    containers->items.front().erase("command");
    containers->items.front().erase("args");
    launcher.pod.at("spec").at("containers").items.front().erase("resources");
  }
  const bool by_units = spec["processingUnits"] && !spec["gpus"];
  const int per_node =
      spec[by_units ? "processingUnitsPerNode" : "gpusPerNode"].integer(1).value_or(kGpusPerNode);
  const bool counts_cpus = spec["processingResourceType"].text() == "cpu";
  spec.accept({"gpusPerNode", "processingUnitsPerNode"});
  worker.replicas = spec["replicas"].integer(0).value_or(0);
  worker.processes = std::max(worker.resources.gpus, 1);
  if (const Field total = spec[by_units ? "processingUnits" : "gpus"];
      const auto units = total.integer(1)) {
    if (*units > per_node && *units % per_node != 0) {
      total.error("must be a multiple of the " + std::to_string(per_node) + " that a node has");
    }
    worker.replicas = std::max(*units / per_node, 1);
    worker.processes = std::min(*units, per_node);
    if (counts_cpus) {
      worker.resources.cpu_millis = int64_t{worker.processes} * 1000;
    } else {
      worker.resources.gpus = worker.processes;
    }
  }
  worker.name = "worker";
  job.roles.push_back(std::move(worker));
  job.where.record("roles.worker", spec.field().place());
  job.where.record("roles.worker.pod", pod.place());
  keep(job, "kubeflow", spec["launcherOnMaster"]);
  policy.restarts["launcher"] = RestartPolicy::kOnFailure;
}

// From v2 on, only an eviction fails the job. `backoffLimit` is the launcher's alone.
void tolerate_failures(Role& worker, RestartPolicy restart) {
  worker.rules = {{.when = Trigger::kFailed, .then = Action::kIgnore},
                  {.when = Trigger::kLost, .then = Action::kFail}};
  if (restart == RestartPolicy::kNever) return;
  worker.rules.front() = {
      .when = Trigger::kFailed, .then = Action::kRestartReplica, .max = kUnlimited};
}

}  // namespace

Job read_mpi_job(const Field& root) {
  const KubeflowKind& kind = *find_kubeflow_kind("MPIJob");
  Fields top(root, kLenient);
  Job job = start_import(top);
  const std::string& version = root["apiVersion"].node().text;
  const bool over_ssh = contains(version, "/v2");
  const bool launcher_is_batch_job = !version.ends_with("/v1");
  Fields spec(top.required("spec"), kLenient);
  KubeflowPolicy policy;
  read_run_policy(spec, job, policy);
  if (spec.field()["template"] && !spec.field()[kind.replica_map]) {
    read_single_template(spec, job, policy);
  } else {
    read_replica_map(spec, kind, spec["mainContainer"].text().value_or(""), job, policy);
  }
  Role* launcher = job.find_role("launcher");
  Role* worker = job.find_role("worker");
  if (launcher == nullptr || launcher->replicas == 0) {
    if (!root.diagnostics().has_errors()) spec[kind.replica_map].error("needs a Launcher");
    return job;
  }
  if (launcher_is_batch_job) {
    policy.restarts.emplace("launcher", RestartPolicy::kOnFailure);
    // Under Never, the batch Job makes a new pod for each try that it was given.
    if (policy.backoff_limit > 0 && policy.restarts["launcher"] == RestartPolicy::kNever)
      policy.restarts["launcher"] = RestartPolicy::kOnFailure;
    policy.backoff_limit = policy.backoff_limit.value_or(kBatchBackoffLimit);
  }
  const auto slots = spec["slotsPerWorker"].integer(0);
  if (slots) (worker != nullptr ? worker : launcher)->processes = std::max(*slots, 1);
  job.hostname =
      over_ssh ? "{job}-{role}-{replica}.{job}.{namespace}.svc" : "{job}-{role}-{replica}";
  launcher->hostname = replace_all(job.hostname, "-{replica}", "");
  const RestartPolicy worker_restart = policy.restarts["worker"];
  if (over_ssh) policy.restarts.erase("worker");
  behave_like_kubeflow(job, kind, policy);
  if (over_ssh && worker != nullptr) tolerate_failures(*worker, worker_restart);

  Node& options = plugin_options(job, "mpi");
  if (!over_ssh) options.at("kubexec") = Node::plain("true");
  if (const Field implementation = spec["mpiImplementation"])
    options.at("implementation") = implementation.node();
  // In v1, a launcher with a GPU heads the hostfile.
  const bool has_gpu_launcher = version.ends_with("/v1") && launcher->resources.gpus > 0;
  if (spec["runLauncherAsWorker"].boolean().value_or(has_gpu_launcher))
    options.at("launcherIsWorker") = Node::plain("true");
  for (const char* key : {"sshAuthMountPath", "launcherCreationPolicy", "mpiDistribution"}) {
    keep(job, "kubeflow", spec[key]);
  }
  if (worker != nullptr && spec["launcherCreationPolicy"].text() == "WaitForWorkersReady") {
    launcher->depends_on.push_back({"worker", Milestone::kStarted});
  }
  return job;
}

}  // namespace covey
