#include "targets/kubernetes/operator/workflow_step.h"

#include "base/format.h"
#include "job/formats/patch.h"
#include "job/spec/commands.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/object_reader.h"
#include "targets/kubernetes/operator/status.h"

namespace covey {
namespace {

class WorkflowRequests {
 public:
  WorkflowRequests(KubeApi& api, const WorkflowKind& kind, const Json& owner)
      : api_(api), owner_(owner) {
    const std::string in_namespace = text_in(owner, {"metadata", "namespace"});
    path_ = collection_path(kind.api_version, kind.plural, in_namespace) + "/" + name_in(owner);
    jobs_ = collection_path(kVolcanoBatch, "jobs", in_namespace);
  }

  WorkflowStepResult run(const WorkflowStep& step) {
    record(step.status);
    if (!result_.has_recorded) return std::move(result_);
    for (const MemberJob& job : step.remove) remove(job);
    // A run that replaces another must not start beside it.
    if (!result_.refusals.empty()) return std::move(result_);
    for (const Json& job : step.create) create(job);
    return std::move(result_);
  }

 private:
  static std::string version_of(const Json& object) {
    return text_in(object, {"metadata", "resourceVersion"});
  }

  void record(const Json& status) {
    const std::string version = version_of(owner_);
    if (status.is_null()) {
      result_.has_recorded = version_of(api_.find(path_)) == version;
      result_.is_outdated = !result_.has_recorded;
      return;
    }
    try {
      const Json written =
          api_.patch(path_ + "/status",
                     {{"metadata", {{"resourceVersion", version}}},
                      {"status", merge_patch_between(value_at(owner_, {"status"}), status)}});
      result_.has_recorded = true;
      result_.is_outdated = version_of(written) != version;
    } catch (const KubeError& error) {
      if (error.status() != 404 && error.status() != 409) throw;
      result_.is_outdated = true;
    }
  }

  void remove(const MemberJob& job) {
    try {
      if (api_.remove(jobs_ + "/" + job.name, {.uid = job.uid}))
        result_.events.push_back({"SuccessfulDelete", "Deleted job " + job.name});
      result_.touched.push_back(job.name);
    } catch (const KubeError& error) {
      refuse("FailedDelete", job.name, error.what());
    }
  }

  void create(const Json& job) {
    const std::string name = name_in(job);
    try {
      api_.create(jobs_, job);
      const bool is_flow = text_in(owner_, {"kind"}) == kJobFlowKind.kind;
      result_.events.push_back({is_flow ? "Created" : "SuccessfulCreate", "Created job " + name});
    } catch (const KubeError& error) {
      if (error.status() != 409) return refuse("FailedCreate", name, error.what());
      if (member_job_of(api_.find(jobs_ + "/" + name)).owner_uid != uid_in(owner_))
        return refuse("ForeignJob", name, "it exists, and something else has made it");
    }
    result_.touched.push_back(name);
  }

  void refuse(const char* reason, const std::string& job, const char* why) {
    result_.refusals.push_back({reason, format("job {}: {}", job, why), true});
  }

  KubeApi& api_;
  const Json& owner_;
  std::string path_;
  std::string jobs_;
  WorkflowStepResult result_;
};

}  // namespace

std::string MemberJob::phase() const { return text_in(status, {"state", "phase"}); }

bool MemberJob::has_ended() const {
  return is_among(phase(), {"Completed", "Failed", "Terminated"});
}

MemberJob member_job_of(const Json& object) {
  const Json& metadata = value_at(object, {"metadata"});
  MemberJob job{
      .name = name_in(object),
      .uid = uid_in(object),
      .created = parse_api_time(text_in(metadata, {"creationTimestamp"})).value_or(Instant()),
      .scheduled = parse_api_time(text_in(metadata, {"annotations", kScheduledFor})),
      .is_being_deleted = !text_in(metadata, {"deletionTimestamp"}).empty(),
      .status = value_at(object, {"status"})};
  for (const Json& owner : value_at(metadata, {"ownerReferences"})) {
    if (value_at(owner, {"controller"}) == true) job.owner_uid = text_in(owner, {"uid"});
  }
  return job;
}

Json owned_volcano_job(const Json& owner, const std::string& name, Json spec) {
  Json reference = reference_to_owner(owner);
  reference["controller"] = true;
  reference["blockOwnerDeletion"] = true;
  return {{"apiVersion", kVolcanoBatch},
          {"kind", "Job"},
          {"metadata", {{"name", name}, {"ownerReferences", Json::array({std::move(reference)})}}},
          {"spec", std::move(spec)}};
}

std::vector<ClusterEvent> notices_of(const Diagnostics& diagnostics) {
  std::vector<ClusterEvent> notices;
  for (const auto& [severity, reason] :
       {std::pair{Severity::kError, "FailedValidation"}, {Severity::kWarning, "IgnoredField"}}) {
    const Strings findings = findings_of(diagnostics, severity, Family::kVolcano);
    if (!findings.empty()) notices.push_back({reason, join(findings, "; "), true});
  }
  return notices;
}

WorkflowStepResult carry_out(KubeApi& api, const WorkflowKind& kind, const Json& owner,
                             const WorkflowStep& step) {
  return WorkflowRequests(api, kind, owner).run(step);
}

}  // namespace covey
