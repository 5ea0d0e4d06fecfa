#include "job/formats/documents.h"

#include <algorithm>

#include "base/format.h"
#include "job/formats/covey_reader.h"
#include "job/formats/kubeflow/readers.h"
#include "job/formats/submarine/submarine.h"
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
  if (kind == "Job" && contains(document.text_at("apiVersion"), "volcano")) return Kind::kVolcano;
  return kind == "ConfigMap" || kind == "Secret" || kind == "PersistentVolumeClaim" ? Kind::kObject
                                                                                    : Kind::kOther;
}

bool is_map_of_manifests(const Node& node) {
  return !node.entries.empty() && std::ranges::all_of(node.entries, [](const Node::Entry& entry) {
    return entry.value.find("apiVersion") != nullptr;
  });
}

// Opens up arrays, `List`s, and the maps of manifests that Jsonnet programs return.
void flatten(Node node, std::vector<Node>& documents) {
  Node* items = node.text_at("kind").ends_with("List") ? node.find("items") : nullptr;
  if (items != nullptr || node.is_list()) {
    for (Node& item : (items != nullptr ? *items : node).items) flatten(std::move(item), documents);
  } else if (is_map_of_manifests(node)) {
    for (Node::Entry& entry : node.entries) flatten(std::move(entry.value), documents);
  } else if (!node.is_blank()) {
    documents.push_back(std::move(node));
  }
}

void report_other(const Node& document, bool has_job, Diagnostics& diagnostics) {
  const Field kind = Field(document, "", diagnostics)["kind"];
  const std::string& name = kind.node().text;
  const Strings jobs{"TFJob",     "PyTorchJob", "MPIJob", "XGBoostJob",
                     "PaddleJob", "JAXJob",     "MXJob",  "TrainJob"};
  const bool is_misspelt =
      contains(document.text_at("apiVersion"), "kubeflow") && nearest(name, jobs);
  if (!has_job && name == "Job") {
    kind.error("this Job is not Volcano's", "that has `apiVersion: batch.volcano.sh/v1alpha1`");
  } else if (!has_job || is_misspelt) {
    kind.error(
        kind ? format("{} is not a kind of job that Covey reads", quote(name)) : "is required",
        suggest(name, jobs));
  } else {
    diagnostics.note({{document.location.source}},
                     format("the {} in this file is not used", quote(name)));
  }
}

Job read_job(const Node& document, Kind kind, const std::vector<const Node*>& runtimes,
             const Params& set, Diagnostics& diagnostics) {
  if (kind == Kind::kCovey) return read_covey(document, set, diagnostics);
  if (!set.empty() && document.find("experimentSpec") == nullptr) {
    diagnostics.error({{}, "--set"}, "this job has no parameters",
                      "--envsubst fills in $VARIABLES, and -n, --replicas and --gpus resize a job");
  }
  const Field root(document, "", diagnostics);
  if (kind == Kind::kSubmarine) return read_submarine(document, set, diagnostics);
  if (kind == Kind::kTrainJob) return read_train_job(root, runtimes);
  if (kind == Kind::kRuntime) return read_runtime(root);
  if (kind == Kind::kVolcano) return read_volcano_job(root);
  const KubeflowKind& known = *find_kubeflow_kind(document.text_at("kind"));
  return known.framework == "mpi" ? read_mpi_job(root) : read_operator_job(root, known);
}

// Without what the cluster added.
Node portable_object(const Node& document) {
  Node object = document;
  object.erase("status");
  std::erase_if(object.at("metadata").entries, [](const Node::Entry& entry) {
    return entry.key != "name" && entry.key != "namespace" && entry.key != "labels";
  });
  for (const char* section : {"data", "stringData"}) {
    if (object.find(section) == nullptr) continue;
    for (Node::Entry& entry : object.at(section).entries)
      entry.value = Node::string(entry.value.text, entry.key_location);
  }
  return object;
}

size_t weight_of(const Node& node) {
  size_t weight = 64 + node.text.size();
  for (const Node& item : node.items) weight += weight_of(item);
  for (const Node::Entry& entry : node.entries) weight += entry.key.size() + weight_of(entry.value);
  return weight;
}

}  // namespace

bool is_foreign(const Node& document) {
  if (document.is_list()) return std::ranges::all_of(document.items, is_foreign);
  return kind_of(document) != Kind::kCovey || is_map_of_manifests(document);
}

std::vector<LoadedJob> read_documents(std::vector<Node> documents, std::vector<Node> runtimes,
                                      const Params& set, Diagnostics& diagnostics) {
  std::vector<Node> flat;
  for (Node& document : documents) flatten(std::move(document), flat);
  std::vector<Node> further;
  for (Node& document : runtimes) flatten(std::move(document), further);

  std::vector<const Node*> all_runtimes;
  std::vector<Node> objects;
  size_t shared_weight = 0;
  size_t job_count = 0;
  for (const std::vector<Node>* list : {&flat, &further}) {
    for (const Node& document : *list) {
      const Kind kind = kind_of(document);
      if (kind == Kind::kRuntime) all_runtimes.push_back(&document);
      if (kind == Kind::kObject) objects.push_back(portable_object(document));
      if (kind == Kind::kRuntime || kind == Kind::kObject) shared_weight += weight_of(document);
      if (list == &flat && kind < Kind::kObject && document.is_map()) ++job_count;
    }
  }
  std::vector<LoadedJob> jobs;
  if (job_count * shared_weight > 8 * kMaxExpandedBytes) {
    diagnostics.error(
        {{flat.front().location.source}},
        "the file's jobs, each with a copy of its other objects, are past the limit of 256 MiB",
        "split the file");
    return jobs;
  }
  for (const Node& document : flat) {
    const Kind kind = kind_of(document);
    if (!document.is_map()) {
      diagnostics.error({document.location}, "this is not a job spec",
                        "the shortest job is one line, like `command: python train.py`");
    } else if (kind == Kind::kOther || (kind == Kind::kObject && job_count == 0)) {
      report_other(document, job_count > 0, diagnostics);
    } else if (kind != Kind::kObject) {
      LoadedJob& loaded = jobs.emplace_back();
      loaded.job = read_job(document, kind, all_runtimes, set, loaded.diagnostics);
      loaded.job.objects.insert(loaded.job.objects.end(), objects.begin(), objects.end());
    }
  }
  return jobs;
}

}  // namespace covey
