#include "targets/kubernetes/operator/kinds.h"

#include <array>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/commands.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {

std::span<const JobKind> job_kinds() {
  using enum Family;
  static constexpr auto kAll = std::to_array<JobKind>({
      {"TFJob", "TFJob", "kubeflow.org", "v1", "tfjobs", kKubeflow},
      {"PyTorchJob", "PyTorchJob", "kubeflow.org", "v1", "pytorchjobs", kKubeflow},
      {"MPIJob", "MPIJob", "kubeflow.org", "v2beta1 v1", "mpijobs", kMpiSsh},
      {"XGBoostJob", "XGBoostJob", "kubeflow.org", "v1", "xgboostjobs", kKubeflow},
      {"PaddleJob", "PaddleJob", "kubeflow.org", "v1", "paddlejobs", kKubeflow},
      {"JAXJob", "JAXJob", "kubeflow.org", "v1", "jaxjobs", kKubeflow},
      {"MXJob", "MXJob", "kubeflow.org", "v1", "mxjobs", kKubeflow},
      {"TrainJob", "TrainJob", "trainer.kubeflow.org", "v1alpha1", "trainjobs", kTrainer},
      {"VolcanoJob", "Job", "batch.volcano.sh", "v1alpha1", "jobs", kVolcano},
      {"CoveyJob", "CoveyJob", "covey.dev", "v1alpha1", "coveyjobs", kCovey},
  });
  return kAll;
}

std::string JobHead::path() const {
  return collection_path(api_version, kind->plural, in_namespace) + "/" + name;
}

std::string JobHead::title() const { return format("{} {}/{}", kind->name, in_namespace, name); }

Json JobHead::reference() const {
  return {{"apiVersion", api_version}, {"kind", kind->kind}, {"name", name}, {"uid", uid}};
}

Json JobHead::owned(std::string_view version, std::string_view of_kind,
                    const std::string& called) const {
  Json owner = reference();
  owner["controller"] = true;
  owner["blockOwnerDeletion"] = true;
  return {{"apiVersion", version},
          {"kind", of_kind},
          {"metadata",
           {{"name", called},
            {"namespace", in_namespace},
            {"labels", {{kOwnerLabel, uid}}},
            {"ownerReferences", Json::array({std::move(owner)})}}}};
}

std::string JobHead::upstream_selector() const {
  return format("{}={}", conventions().marks.front().key, name);
}

JobHead head_of(const JobKind& kind, const Json& object) {
  JobHead head{&kind,
               kind.family,
               text_in(object, {"apiVersion"}),
               text_in(object, {"metadata", "namespace"}),
               name_in(object),
               uid_in(object)};
  if (head.family == Family::kMpiSsh && head.api_version.ends_with("/v1"))
    head.family = Family::kMpiExec;
  return head;
}

RunPolicy run_policy_of(Family family, const Json& object) {
  // TrainJobs, Volcano's jobs and older versions of Kubeflow's have these directly in `spec`.
  const auto field = [&](std::string_view key) -> const Json& {
    const Json& nested = value_at(object, {"spec", "runPolicy", key});
    return nested.is_null() ? value_at(object, {"spec", key}) : nested;
  };
  RunPolicy policy{
      .suspend = field("suspend") == true,
      .clean = conventions_of(family).cleans_running_pods ? CleanPods::kRunning : CleanPods::kNone,
      .managed_by = text_in(field("managedBy"), {})};
  // These name the controllers that the operator stands in for.
  if (is_among(policy.managed_by,
               {"", "kubeflow.org/training-operator", "kubeflow.org/mpi-operator",
                "trainer.kubeflow.org/trainjob-controller"})) {
    policy.managed_by = kNoManager;
  }
  if (const std::string word = text_in(field("cleanPodPolicy"), {}); !word.empty()) {
    const auto clean = enum_named<CleanPods>(word);
    if (!clean) policy.problem = "spec.runPolicy.cleanPodPolicy: expected None, Running or All";
    policy.clean = clean.value_or(policy.clean);
  }
  const Json& seconds = field("ttlSecondsAfterFinished");
  if (seconds.is_number_integer() && seconds >= 0 && seconds <= INT32_MAX) {
    policy.time_to_live = std::chrono::seconds(seconds.get<int64_t>());
  } else if (!seconds.is_null()) {
    policy.problem = format("spec.{}ttlSecondsAfterFinished: expected a whole number from 0 up",
                            family == Family::kVolcano ? "" : "runPolicy.");
  }
  return policy;
}

}  // namespace covey
