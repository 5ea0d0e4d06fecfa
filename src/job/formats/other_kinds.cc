#include "job/formats/other_kinds.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "job/spec/field.h"

namespace covey {
namespace {

struct OtherKind {
  std::string_view group;  // A part of its apiVersion.
  std::string_view kinds;  // Separated by spaces.
  std::string_view is;
  std::string_view instead;
};

constexpr std::string_view kKeepServing =
    "Covey runs jobs that end; keep this one on Kubernetes, with `kubectl apply`";
constexpr std::string_view kStepByStep =
    "write it as a pipeline, with `steps` and perhaps a `schedule`, or keep the workflow and have "
    "its steps call `covey run`";
constexpr std::string_view kAsSweep =
    "write the trial as a job with `params` and a `sweep`, which takes ranges, a `goal` and "
    "`earlyStop`; `covey convert` turns a trial's manifest into such a job";

constexpr auto kOtherKinds = std::to_array<OtherKind>({
    {"ray.io", "RayJob", "is KubeRay's job on a Ray cluster",
     "write a job with `framework: ray` whose `command` is the entrypoint; `covey init -f ray` "
     "makes "
     "one"},
    {"ray.io", "RayCluster", "is KubeRay's standing Ray cluster, with no program to run",
     "a job with `framework: ray` gets a cluster for as long as its command runs; `covey init -f "
     "ray` "
     "makes one"},
    {"ray.io", "RayCronJob", "is KubeRay's schedule for a RayJob",
     "write a job with `framework: ray`, as `covey init -f ray` does, and give it a `schedule`"},
    {"ray.io", "RayService", "is KubeRay's server for Ray Serve", kKeepServing},
    {"spark", "SparkApplication ScheduledSparkApplication SparkCluster SparkConnect",
     "is a Spark operator's workload",
     "Covey starts no Spark cluster; on one machine, use `covey run -- spark-submit --master "
     "'local[*]' APP`"},
    {"flink", "FlinkDeployment FlinkSessionJob", "is the Flink operator's workload",
     "Covey starts no Flink cluster; keep this one with its operator"},
    {"dask.org", "DaskJob DaskCluster", "is the Dask operator's workload",
     "write a job with roles for `dask scheduler` and `dask worker`, each with `completion: "
     "service`, and one for your program"},
    {"flux-framework", "MiniCluster", "is the Flux operator's cluster",
     "write its command as a job with `framework: mpi`; `covey init -f mpi` makes one"},
    {"leaderworkerset", "LeaderWorkerSet", "keeps groups of pods serving, and never ends",
     "for training, put its leader's and workers' templates in a JobSet, as two replicated jobs"},
    {"apps/", "Deployment StatefulSet ReplicaSet DaemonSet",
     "keeps its pods running, and never ends",
     "for training, put its `template` in a batch/v1 Job with `completionMode: Indexed`"},
    {"v1", "Pod", "is a single pod, with no job around it",
     "put its `spec` under `spec.template` of a batch/v1 Job"},
    {"volcano", "HyperJob", "is Volcano's set of jobs over several clusters",
     "run each of its templates as a Job of batch.volcano.sh/v1alpha1"},
    {"argoproj.io", "Workflow WorkflowTemplate ClusterWorkflowTemplate CronWorkflow",
     "is a workflow of Argo's", kStepByStep},
    {"tekton.dev", "Pipeline PipelineRun Task TaskRun", "is a workflow of Tekton's", kStepByStep},
    {"kubeflow.org", "ScheduledWorkflow Pipeline PipelineVersion",
     "is a workflow of Kubeflow Pipelines", kStepByStep},
    {"kubeflow.org", "Experiment Trial StudyJob", "is Katib's search for hyperparameters",
     kAsSweep},
    {"kubeflow.org", "Notebook", "is Kubeflow's notebook server", kKeepServing},
    {"kubeflow.org", "ChainerJob Caffe2Job", "belongs to an operator that Kubeflow has retired",
     "write its command as a job, with `framework: mpi` if it runs under mpirun"},
    {"serving.", "InferenceService LLMInferenceService", "is KServe's model server", kKeepServing},
    {"kueue", "Workload", "is Kueue's record of a job", "give Covey the job that owns it"},
});

const OtherKind* find_other_kind(const Node& document) {
  const std::string name = document.text_at("kind");
  const auto* const found = std::ranges::find_if(kOtherKinds, [&](const OtherKind& other) {
    return contains(document.text_at("apiVersion"), other.group) &&
           std::ranges::count(split(other.kinds, ' '), name) > 0;
  });
  return found != kOtherKinds.end() ? &*found : nullptr;
}

// A kind of another group is no slip of the pen, however near its name.
std::optional<std::string> kind_meant(const Node& document) {
  const std::string version = document.text_at("apiVersion");
  Strings kinds;
  if (version.empty() || contains(version, "kubeflow")) {
    kinds = {"TFJob",     "PyTorchJob", "MPIJob", "XGBoostJob",
             "PaddleJob", "JAXJob",     "MXJob",  "TrainJob"};
  }
  if (version.empty() || contains(version, "jobset")) kinds.emplace_back("JobSet");
  if (contains(version, "codeflare")) kinds.emplace_back("AppWrapper");
  if (version == "batch/v1" || version.starts_with("batch.volcano")) kinds = {"Job", "CronJob"};
  if (version.starts_with("flow.volcano")) kinds = {"JobFlow", "JobTemplate"};
  const std::string name = document.text_at("kind");
  return name == "Job" ? std::nullopt : nearest(name, kinds);
}

void refuse_kind(const Field& kind) {
  const std::string& name = kind.node().text;
  if (name == "Job") {
    kind.error("this Job is neither Kubernetes' nor Volcano's",
               "those have `apiVersion: batch/v1` and `apiVersion: batch.volcano.sh/v1alpha1`");
    return;
  }
  kind.error(kind ? format("{} is not a kind of job that Covey reads", quote(name)) : "is required",
             "it reads TFJob, PyTorchJob, MPIJob, XGBoostJob, PaddleJob, JAXJob, MXJob, TrainJob, "
             "JobSet, AppWrapper, JobFlow, JobTemplate, and the Job and CronJob of Kubernetes or "
             "of Volcano");
}

}  // namespace

void report_other_kinds(const std::vector<const Node*>& documents, bool has_job,
                        Diagnostics& diagnostics) {
  // Once a workload explains why there is no job, its Services and the like need no error.
  const bool is_explained = has_job || std::ranges::any_of(documents, [](const Node* document) {
                              return find_other_kind(*document) != nullptr;
                            });
  for (const Node* document : documents) {
    const Field kind = Field(*document, "", diagnostics)["kind"];
    const std::string name = quote(kind.node().text);
    const OtherKind* known = find_other_kind(*document);
    const auto meant = known == nullptr ? kind_meant(*document) : std::nullopt;
    if (known != nullptr && !has_job) {
      kind.error(format("{} {}; Covey does not run it", name, known->is),
                 std::string(known->instead));
    } else if (meant) {
      kind.error(name + " is not a kind of job that Covey reads",
                 format("did you mean {}?", quote(*meant)));
    } else if (!is_explained) {
      refuse_kind(kind);
    } else if (has_job) {
      diagnostics.note({{document->location.source}},
                       format("the {} in this file is not used", name));
    }
  }
}

}  // namespace covey
