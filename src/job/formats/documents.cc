#include "job/formats/documents.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "job/formats/batch/app_wrapper.h"
#include "job/formats/batch/cron_job.h"
#include "job/formats/batch/readers.h"
#include "job/formats/batch/services.h"
#include "job/formats/covey_reader.h"
#include "job/formats/kubeflow/readers.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/formats/other_kinds.h"
#include "job/formats/pipeline.h"
#include "job/formats/submarine/submarine.h"
#include "job/formats/volcano/job_flow.h"
#include "job/formats/volcano/volcano.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

enum class Kind : uint8_t {
  kCovey,
  kSubmarine,
  kOperatorJob,
  kTrainJob,
  kRuntime,
  kVolcano,
  kVolcanoCronJob,
  kJobFlow,
  kJobTemplate,
  kBatchJob,
  kBatchCronJob,
  kJobSet,
  kObject,
  kOther
};

Kind kind_of(const Node& document) {
  if (is_submarine(document)) return Kind::kSubmarine;
  if (document.find("kind") == nullptr && document.find("apiVersion") == nullptr)
    return Kind::kCovey;
  const std::string kind = document.text_at("kind");
  if (find_kubeflow_kind(kind) != nullptr) return Kind::kOperatorJob;
  if (kind == "TrainJob") return Kind::kTrainJob;
  if (kind == "TrainingRuntime" || kind == "ClusterTrainingRuntime") return Kind::kRuntime;
  if (contains(document.text_at("apiVersion"), "volcano")) {
    if (kind == "Job") return Kind::kVolcano;
    if (kind == "CronJob") return Kind::kVolcanoCronJob;
    if (kind == "JobFlow") return Kind::kJobFlow;
    if (kind == "JobTemplate") return Kind::kJobTemplate;
  }
  if (kind == "Job" && document.text_at("apiVersion") == "batch/v1") return Kind::kBatchJob;
  if (kind == "CronJob" && document.text_at("apiVersion").starts_with("batch/"))
    return Kind::kBatchCronJob;
  if (kind == "JobSet") return Kind::kJobSet;
  return kind == "ConfigMap" || kind == "Secret" || kind == "PersistentVolumeClaim" ? Kind::kObject
                                                                                    : Kind::kOther;
}

bool is_map_of_manifests(const Node& node) {
  return !node.entries.empty() && std::ranges::all_of(node.entries, [](const Node::Entry& entry) {
    return entry.value.find("apiVersion") != nullptr;
  });
}

// Opens up arrays, `List`s, AppWrappers, and the maps of manifests that Jsonnet programs return.
void flatten(Node node, std::vector<Node>& documents, Diagnostics& diagnostics) {
  Node* items = node.text_at("kind").ends_with("List") ? node.find("items") : nullptr;
  if (items != nullptr || node.is_list()) {
    for (Node& item : (items != nullptr ? *items : node).items)
      flatten(std::move(item), documents, diagnostics);
  } else if (node.text_at("kind") == "AppWrapper") {
    for (Node& part : unwrap_components(Field(node, "", diagnostics)))
      flatten(std::move(part), documents, diagnostics);
  } else if (is_map_of_manifests(node)) {
    for (Node::Entry& entry : node.entries) flatten(std::move(entry.value), documents, diagnostics);
  } else if (!node.is_blank()) {
    documents.push_back(std::move(node));
  }
}

bool is_operators_job(const Node& document) {
  const Kind kind = kind_of(document);
  return kind == Kind::kOperatorJob || kind == Kind::kTrainJob || kind == Kind::kVolcano ||
         kind == Kind::kVolcanoCronJob || kind == Kind::kJobFlow;
}

Job read_job(const Node& document, Kind kind, const std::vector<const Node*>& runtimes,
             JobTemplates& templates, const Params& set, Diagnostics& diagnostics) {
  if (kind == Kind::kCovey) {
    return document.find("steps") != nullptr ? read_pipeline(document, set, diagnostics)
                                             : read_covey(document, set, diagnostics);
  }
  if (!set.empty() && document.find("experimentSpec") == nullptr) {
    diagnostics.error({{}, "--set"}, "this job has no parameters",
                      "--envsubst fills in $VARIABLES, and -n, --replicas and --gpus resize a job");
  }
  const Field root(document, "", diagnostics);
  if (kind == Kind::kSubmarine) return read_submarine(document, set, diagnostics);
  if (kind == Kind::kTrainJob) return read_train_job(root, runtimes);
  if (kind == Kind::kRuntime) return read_runtime(root);
  if (kind == Kind::kVolcano) return read_volcano_job(root);
  if (kind == Kind::kVolcanoCronJob) return read_cron_job(root, read_volcano_job);
  if (kind == Kind::kJobFlow) return read_job_flow(root, templates);
  if (kind == Kind::kJobTemplate) return read_job_template(root);
  if (kind == Kind::kBatchJob) return read_batch_job(root);
  if (kind == Kind::kBatchCronJob) return read_cron_job(root, read_batch_job);
  if (kind == Kind::kJobSet) return read_job_set(root);
  const KubeflowKind& known = *find_kubeflow_kind(document.text_at("kind"));
  return known.framework == "mpi" ? read_mpi_job(root) : read_operator_job(root, known);
}

// Also to the document from which it will be read again.
void add_objects(Job& job, const std::vector<Node>& objects) {
  job.objects.insert(job.objects.end(), objects.begin(), objects.end());
  if (objects.empty() || (!job.document && job.steps.empty())) return;
  const auto add_to = [&](Node& list) {
    if (list.is_null()) list = Node::list();
    for (const Node& object : objects) list.items.push_back(with_params_escaped(object));
  };
  Node document = job.document ? *job.document : Node::map();
  add_to(document.at("objects"));
  // A step's own list takes the place of the pipeline's.
  for (PipelineStep& step : job.steps) {
    if (Node* own = step.document.find("objects")) add_to(*own);
  }
  job.document = std::make_shared<const Node>(std::move(document));
}

}  // namespace

bool is_foreign(const Node& document) {
  if (document.is_list()) return std::ranges::all_of(document.items, is_foreign);
  return kind_of(document) != Kind::kCovey || is_map_of_manifests(document);
}

std::vector<LoadedJob> read_documents(std::vector<Node> documents, std::vector<Node> runtimes,
                                      const Params& set, Diagnostics& diagnostics) {
  std::vector<Node> flat;
  for (Node& document : documents) flatten(std::move(document), flat, diagnostics);
  std::vector<Node> further;
  for (Node& document : runtimes) flatten(std::move(document), further, diagnostics);
  // Beside a training job, a batch Job only fetches data or the like.
  const bool skips_batch_jobs = std::ranges::any_of(flat, is_operators_job);
  const auto kind_here = [&](const Node& document) {
    const Kind kind = kind_of(document);
    const bool is_batch = kind == Kind::kBatchJob || kind == Kind::kBatchCronJob;
    return is_batch && skips_batch_jobs ? Kind::kOther : kind;
  };

  std::vector<const Node*> all_runtimes;
  std::vector<const Node*> services;
  std::vector<Node> objects;
  JobTemplates templates;
  size_t templates_weight = 0;
  size_t flow_count = 0;
  size_t shared_weight = 0;
  size_t job_count = 0;
  for (const std::vector<Node>* list : {&flat, &further}) {
    for (const Node& document : *list) {
      const Kind kind = kind_here(document);
      const bool is_service = document.text_at("kind") == "Service";
      if (is_service) services.push_back(&document);
      if (kind == Kind::kRuntime) all_runtimes.push_back(&document);
      if (kind == Kind::kObject) objects.push_back(portable_object(document));
      if (kind == Kind::kRuntime || kind == Kind::kObject || is_service)
        shared_weight += weight_of(document);
      if (kind == Kind::kJobTemplate) {
        templates.add(document);
        templates_weight += weight_of(document);
      }
      if (kind == Kind::kJobFlow) ++flow_count;
      if (list == &flat && kind < Kind::kObject && document.is_map()) ++job_count;
    }
  }
  std::vector<LoadedJob> jobs;
  if (job_count * shared_weight + flow_count * templates_weight > 8 * kMaxExpandedBytes) {
    diagnostics.error(
        {{flat.front().location.source}},
        "the file's jobs, each with a copy of its other objects, are past the limit of 256 MiB",
        "split the file");
    return jobs;
  }
  std::vector<const Node*> others;
  std::set<const Node*> used_services;
  std::vector<const Node*> sources;  // Of each job.
  for (const Node& document : flat) {
    const Kind kind = kind_here(document);
    if (!document.is_map()) {
      diagnostics.error({document.location}, "this is not a job spec",
                        "the shortest job is one line, like `command: python train.py`");
    } else if (kind == Kind::kOther || (kind == Kind::kObject && job_count == 0)) {
      others.push_back(&document);
    } else if (kind != Kind::kObject) {
      LoadedJob& loaded = jobs.emplace_back();
      sources.push_back(&document);
      loaded.job = read_job(document, kind, all_runtimes, templates, set, loaded.diagnostics);
      add_objects(loaded.job, objects);
      if (kind == Kind::kBatchJob || kind == Kind::kBatchCronJob || kind == Kind::kJobSet)
        used_services.merge(adopt_services(services, loaded.job, loaded.diagnostics));
    }
  }
  // A template that is a step is no job of its own, and may be whole only with its patch.
  std::erase_if(jobs, [&, first = jobs.data()](const LoadedJob& loaded) {
    return templates.is_taken(*sources.at(static_cast<size_t>(&loaded - first)));
  });
  std::erase_if(others, [&](const Node* other) { return used_services.contains(other); });
  report_other_kinds(others, job_count > 0, diagnostics);
  return jobs;
}

}  // namespace covey
