#include "job/formats/kubeflow/writer.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/formats/kubeflow/kinds.h"
#include "job/formats/kubernetes/pod_writer.h"

namespace covey {
namespace {

bool is_set(const Job& job, std::string_view option) {
  return yaml_boolean(option_of(job, job.framework, option).text).value_or(false);
}

// Absent if nothing restarts, or there is no limit.
std::optional<int> backoff_limit_of(const Job& job, bool over_ssh) {
  // There it is the launcher's alone, and its absence means 6 even under `Never`.
  if (const Role* launcher = job.find_role("launcher"); over_ssh && launcher != nullptr)
    return restarts_of(job, *launcher).limit;
  std::optional<int> limit;
  for (const Role& role : job.roles) {
    const Restarts restarts = restarts_of(job, role);
    if (restarts.policy != RestartPolicy::kNever)
      limit = std::max(limit.value_or(0), restarts.limit);
  }
  return limit == kUnlimited ? std::nullopt : limit;
}

Json write_run_policy(const Job& job, bool over_ssh) {
  Json policy = kept_for(job, "runPolicy");
  if (const auto limit = backoff_limit_of(job, over_ssh)) policy["backoffLimit"] = *limit;
  if (job.timeout)
    policy["activeDeadlineSeconds"] = std::chrono::ceil<std::chrono::seconds>(*job.timeout).count();
  if (!job.queue.empty() && !policy.contains("schedulingPolicy"))
    policy["schedulingPolicy"]["queue"] = job.queue;
  return policy;
}

void write_tensorflow(const Job& job, Json& spec) {
  const Role* worker = job.find_role("worker");
  const bool led = job.find_role("chief") != nullptr || job.find_role("master") != nullptr;
  if (worker != nullptr && worker->replicas > 1 && !led &&
      worker->completion != Completion::kFinish) {
    spec["successPolicy"] = "AllWorkers";
  }
  if (is_set(job, "sparse")) spec["enableDynamicWorker"] = true;
}

void write_pytorch(const Job& job, Json& spec) {
  const Role* worker = job.find_role("worker");
  const Role& sized = worker != nullptr ? *worker : job.roles.front();
  if (const Node& word = option_of(job, "pytorch", "nprocPerNode"); !word.is_null()) {
    spec["nprocPerNode"] = word.text;
  } else if (sized.process_count() > 1 ||
             option_of(job, "pytorch", "variables").text != "kubeflow") {
    spec["nprocPerNode"] = std::to_string(sized.process_count());
  }
  if (const Node& elastic = option_of(job, "pytorch", "elasticPolicy"); elastic.is_map()) {
    spec["elasticPolicy"] = node_to_json(elastic);
  }
}

void write_mpi(const Job& job, Json& spec) {
  const Role* worker = job.find_role("worker");
  spec["slotsPerWorker"] = (worker != nullptr ? *worker : job.roles.front()).process_count();
  if (is_set(job, "kubexec")) return;  // v1 has no more fields.
  if (const Node& name = option_of(job, "mpi", "implementation"); !name.is_null())
    spec["mpiImplementation"] = name.text;
  if (is_set(job, "launcherIsWorker")) spec["runLauncherAsWorker"] = true;
}

void add_port(const Job& job, const KubeflowKind& kind, const Role& role, Json& pod) {
  std::string port = option_of(job, job.framework, "port").text;
  if (port.empty()) port = option_of(job, job.framework, "preferredPort").text;
  Json& container = pod["spec"]["containers"][0];
  if (port.empty() || named_port(role, kind.port_name) ||
      !container.value("ports", Json::array()).is_array())
    return;
  container["ports"].push_back(
      {{"name", kind.port_name}, {"containerPort", parse_integer(port).value_or(kind.port)}});
}

}  // namespace

Json write_kubeflow_job(const Job& job) {
  const KubeflowKind* kind = kubeflow_kind_for(job.framework);
  if (kind == nullptr) {
    throw Error(
        format("Kubeflow has no kind for {}, whose framework is {}; --to volcano takes any job",
               quote(job.name), job.framework));
  }
  const bool is_mpi = job.framework == "mpi";
  const bool over_ssh = is_mpi && !is_set(job, "kubexec");
  Json spec{{"runPolicy", write_run_policy(job, over_ssh)}};
  const Json kept = kept_for(job, "kubeflow");
  for (const char* key :
       {"jobMode", "elasticPolicy", "sshAuthMountPath", "launcherCreationPolicy"}) {
    if (kept.contains(key)) spec[key] = kept[key];
  }
  if (job.framework == "mxnet" && !spec.contains("jobMode")) spec["jobMode"] = "MXTrain";
  if (job.framework == "tensorflow") write_tensorflow(job, spec);
  if (job.framework == "pytorch") write_pytorch(job, spec);
  if (is_mpi) write_mpi(job, spec);
  Json replicas = Json::object();
  for (const Role& role : job.roles) {
    const auto type = kind->type_of(role.name);
    if (!type || (is_mpi && role.replicas == 0)) continue;
    Json pod = write_pod(job, role, std::string(kind->container), !is_mpi);
    add_port(job, *kind, role, pod);
    RestartPolicy restart = restarts_of(job, role).policy;
    // Only Never and OnFailure are valid in v2beta1.
    if (over_ssh) restart = std::min(restart, RestartPolicy::kOnFailure);
    replicas[*type] = {{"replicas", role.replicas},
                       {"restartPolicy", name_of(restart)},
                       {"template", std::move(pod)}};
  }
  spec[std::string(kind->replica_map)] = std::move(replicas);
  Json manifest =
      write_heading(job, over_ssh ? "kubeflow.org/v2beta1" : "kubeflow.org/v1", kind->kind);
  manifest["spec"] = std::move(spec);
  return manifest;
}

}  // namespace covey
