#include "targets/kubernetes/operator/object_reader.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "job/formats/documents.h"
#include "job/formats/kubeflow/kinds.h"
#include "job/formats/kubeflow/runtimes.h"
#include "job/spec/validate.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

constexpr size_t kLongestLabel = 63;

// A CoveyJob comes with no submitter, whose files and environment these would need.
void refuse_what_needs_a_submitter(const Job& job, Diagnostics& diagnostics) {
  const auto refuse = [&](const Place& place, const char* hint) {
    diagnostics.error(place, "a CoveyJob cannot have this", hint);
  };
  const auto check = [&](const Env& env, const std::string& workdir, const Place& place) {
    for (const EnvVar& variable : env) {
      if (variable.source == EnvSource::kFromEnv || variable.source == EnvSource::kFromFile)
        refuse(variable.place, "use {secret: NAME/KEY}");
    }
    if (!workdir.empty() && !workdir.starts_with('/'))
      diagnostics.error(place, "must be an absolute path in the image");
  };
  check(job.env, job.workdir, job.where("workdir"));
  for (const Role& role : job.roles) check(role.env, role.workdir, job.where_in(role, "workdir"));
  if (job.code) refuse(job.where("code"), "put the code in the image or on a volume");
  if (job.sweep) refuse(job.where("sweep"), "create one object for each job");
  if (!job.objects.empty()) refuse(job.where("objects"), "apply them beside the job");
  for (const auto& [field, is_given] : {std::pair{"stallTimeout", job.stall_timeout.has_value()},
                                        {"preload", !job.preload.empty()},
                                        {"metrics", !job.metrics.empty()},
                                        {"priority", job.priority != 0}}) {
    if (is_given) diagnostics.warning(job.where(field), "has no effect in a CoveyJob");
  }
}

Job read_native_object(const JobHead& head, const Json& object, Diagnostics& diagnostics) {
  Node spec = node_from_json(value_at(object, {"spec"}));
  const Node policy = spec.at("runPolicy");
  spec.erase("runPolicy");
  // These would make several jobs of one object, or order it among others.
  for (const auto& [key, hint] : {std::pair{"steps", "use Volcano's JobFlow, or `covey submit`"},
                                  {"after", "use Volcano's JobFlow, or `covey submit`"},
                                  {"schedule", "use Volcano's CronJob, or `covey submit`"}}) {
    if (!spec.at(key).is_blank()) diagnostics.error({{}, key}, "a CoveyJob cannot have this", hint);
    spec.erase(key);
  }
  Fields(Field(policy, "runPolicy", diagnostics))
      .accept({"suspend", "cleanPodPolicy", "ttlSecondsAfterFinished", "managedBy",
               "schedulingPolicy"});
  Job job = read_covey(std::move(spec), {}, diagnostics);
  job.name = head.name;
  job.ship_workdir = false;
  job.cluster.at("namespace") = Node::string(head.in_namespace);
  job.cluster.at("runPolicy") = policy;
  job.hostname = "{job}-{role}-{replica}.{job}";
  for (Role& role : job.roles) role.hostname.clear();
  if (!job.output.path.empty() || !job.output.claim.empty())
    job.volumes.push_back({kOutputMount, job.output});
  refuse_what_needs_a_submitter(job, diagnostics);
  return job;
}

Job read_foreign_object(const JobHead& head, const Json& object, const Json& runtime,
                        Diagnostics& diagnostics) {
  std::vector<Node> runtimes;
  if (runtime.is_object()) runtimes.push_back(node_from_json(runtime));
  const std::string wanted = text_in(object, {"spec", "runtimeRef", "name"});
  if (head.family == Family::kTrainer && runtimes.empty() && !built_in_runtime(wanted))
    diagnostics.error({{}, "spec.runtimeRef.name"}, "there is no runtime " + quote(wanted));
  std::vector<LoadedJob> jobs =
      read_documents({node_from_json(object)}, std::move(runtimes), {}, diagnostics);
  if (jobs.empty()) return {};
  diagnostics.absorb(jobs.front().diagnostics);
  return std::move(jobs.front().job);
}

void check_names(const JobHead& head, const Job& job, Diagnostics& diagnostics) {
  const Place place{{}, "metadata.name"};
  if (head.name != dns_label(head.name) || !is_letter(head.name.front())) {
    diagnostics.error(place, "must be a DNS-1035 label, since a Service is named after it");
    return;
  }
  for (const Role& role : job.roles) {
    const std::string host = job.hostname_of(role, std::max(role.replicas - 1, 0));
    if (std::min(host.find('.'), host.size()) <= kLongestLabel) continue;
    diagnostics.error(place, format("is too long: a pod's name has at most {} characters, with its "
                                    "role and index",
                                    kLongestLabel));
    return;
  }
}

void check_containers(const JobHead& head, const Json& object, const Job& job,
                      Diagnostics& diagnostics) {
  for (const Role& role : job.roles) {
    if (role.replicas == 0) continue;
    const Json* entry = written_role(head, object, job, role).entry;
    const Place place = entry == nullptr
                            ? job.where_in(role)
                            : Place{{}, job.where_in(role, "pod").field + ".spec.containers"};
    const Json containers = value_at(node_to_json(role.pod), {"spec", "containers"});
    if (job.image_of(role).empty() && (containers.empty() || !containers.front().contains("image")))
      diagnostics.error(head.family == Family::kCovey ? job.where("image") : place,
                        "needs an image");
    if (head.family != Family::kKubeflow || entry == nullptr) continue;
    const std::string_view main = find_kubeflow_kind(head.kind->kind)->container;
    const auto is_main = [&](const Json& container) {
      return text_in(container, {"name"}) == main;
    };
    const Json& written = value_at(*entry, {"template", "spec", "containers"});
    if (std::none_of(written.begin(), written.end(), is_main))
      diagnostics.error(place, "needs a container named " + quote(main));
  }
}

}  // namespace

bool has_no_pods(const JobHead& head, const Job& job) {
  return head.family == Family::kVolcano &&
         std::ranges::count(job.roles, 0, &Role::replicas) == std::ssize(job.roles);
}

Job read_job_object(const JobHead& head, const Json& object, const Json& runtime,
                    Diagnostics& diagnostics) {
  Job job = head.family == Family::kCovey ? read_native_object(head, object, diagnostics)
                                          : read_foreign_object(head, object, runtime, diagnostics);
  if (diagnostics.has_errors()) return job;
  job.directory = "/";
  // The rules for names are the cluster's here, under which a job may be called "last".
  job.name = "job";
  if (!has_no_pods(head, job)) validate(job, diagnostics);
  job.name = head.name;
  check_names(head, job, diagnostics);
  check_containers(head, object, job, diagnostics);
  return job;
}

WrittenRole written_role(const JobHead& head, const Json& object, const Job& job,
                         const Role& role) {
  if (head.family == Family::kVolcano) {
    const Json& tasks = value_at(object, {"spec", "tasks"});
    const auto position = static_cast<size_t>(&role - job.roles.data());
    return {role.name, position < tasks.size() && tasks.is_array() ? &tasks[position] : nullptr};
  }
  const KubeflowKind* kind = find_kubeflow_kind(head.kind->kind);
  if (kind == nullptr) return {role.name};
  for (const auto& [type, entry] : value_at(object, {"spec", kind->replica_map}).items()) {
    if (lower(type) == role.name) return {kind->type_of(type).value_or(type), &entry};
  }
  return {kind->type_of(role.name).value_or(role.name)};
}

Strings findings_of(const Diagnostics& diagnostics, Severity severity, Family family) {
  Strings findings;
  for (const Diagnostic& diagnostic : diagnostics.sorted()) {
    if (diagnostic.severity != severity) continue;
    std::string field = diagnostic.place.field;
    if (field.empty()) field = "spec";
    if (family == Family::kCovey && field != "spec" && !field.starts_with("metadata."))
      field.insert(0, "spec.");
    findings.push_back(format("{}: {}{}", field, diagnostic.message,
                              diagnostic.hint.empty() ? "" : " (" + diagnostic.hint + ")"));
  }
  return findings;
}

}  // namespace covey
