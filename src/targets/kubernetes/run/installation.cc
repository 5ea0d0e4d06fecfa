#include "targets/kubernetes/run/installation.h"

#include <unistd.h>

#include "base/base64.h"
#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_group.h"
#include "targets/kubernetes/pods/helper_pods.h"
#include "targets/kubernetes/pods/manifests.h"
#include "targets/kubernetes/run/helper_admission.h"

namespace covey {
namespace {

// Beyond this many, the supervisor's own start is a small part of the job's.
constexpr int kMostPodsStartedAhead = 32;

// Volcano before 1.12 refuses a pod whose PodGroup does not exist, and none does yet. Given the
// queue in its place, it still checks that the queue is open.
Json trial_pod_of(const PodJob& job, const PodManifest& manifest) {
  Json pod = Json::parse(manifest.text);
  if (job.options.gang != GangScheduler::kVolcano) return pod;
  Json& annotations = pod["metadata"]["annotations"];
  annotations.erase(kVolcanoGroupAnnotation);
  annotations["scheduling.volcano.sh/queue-name"] =
      text_in(pod_group_object(pod_group_of(job)), {"spec", "queue"});
  return pod;
}

void check_pods(KubeApi& api, const PodJob& job) {
  PodSite site(job);
  const Planner planner(job.gang, site, 1);
  if (dump(config_map_of(job, planner.files())).size() > 1'000'000)
    throw Error("the job's host files are past a ConfigMap's limit of 1 MiB; use fewer replicas");
  for (size_t role = 0; role < job.gang.job.roles.size(); ++role) {
    if (job.gang.job.roles[role].replicas == 0) continue;
    try {
      api.dry_run(job.path_of("pods"),
                  trial_pod_of(job, pod_of(job, site, planner, {role, 0, 1}, 0)));
    } catch (const KubeError& error) {
      if (error.status() == 403 && contains(error.what(), "exceeded quota")) continue;
      throw Error(format("the cluster refuses the pods of role {}: {}",
                         job.gang.job.roles[role].name, error.what()),
                  error.exit_code());
    }
  }
}

}  // namespace

void check_rights(KubeApi& api, const std::string& in_namespace) {
  Strings lacking;
  for (const auto& [verb, resource] : {std::pair{"create", "pods"},
                                       {"delete", "pods"},
                                       {"list", "pods"},
                                       {"watch", "pods"},
                                       {"create", "pods/exec"},
                                       {"get", "pods/exec"},
                                       {"create", "services"},
                                       {"create", "configmaps"},
                                       {"delete", "configmaps"},
                                       {"create", "secrets"}}) {
    if (!api.may(verb, resource, in_namespace)) lacking.push_back(format("{} {}", verb, resource));
  }
  if (lacking.empty()) return;
  throw Error(format("in namespace {} you may not: {}; ask for its `edit` role, or choose another "
                     "with `namespace` in the target",
                     in_namespace, join(lacking, ", ")),
              kExitUnavailable);
}

void check_cluster(KubeApi& api, const PodJob& job) {
  check_rights(api, job.terms.in_namespace);
  check_pods(api, job);
  if (job.terms.service != job.terms.base &&
      !api.find(job.path_of("services", job.terms.service)).is_null()) {
    throw Error(
        format("the job names its hosts under {}, and namespace {} already has a Service of "
               "that name; wait for its job to end",
               quote(job.terms.service), job.terms.in_namespace),
        kExitUnavailable);
  }
  const Json group = pod_group_object(pod_group_of(job));
  if (group.is_null() || !api.find("/apis/" + text_in(group, {"apiVersion"})).is_null()) return;
  throw Error(format("target.gang is {}, and the cluster has no {} PodGroups",
                     name_of(job.options.gang), text_in(group, {"apiVersion"})),
              kExitUnavailable);
}

Installation::Installation(KubeApi& api, PodJob& job, JobDir dir, ClusterObjects& on_cluster)
    : api_(api), job_(job), dir_(std::move(dir)), on_cluster_(on_cluster) {}

Json Installation::create(std::string_view plural, const Json& object) {
  const std::string collection =
      collection_path(text_in(object, {"apiVersion"}), plural, job_.terms.in_namespace);
  // Only a name with the job's id is surely its own. The rest goes with its owner.
  const bool is_own = name_in(object) == job_.terms.base;
  if (is_own) {
    on_cluster_.objects.push_back(collection + "/" + name_in(object));
    on_cluster_.save(dir_);
  }
  Json created = api_.create(collection, object);
  if (!is_own) on_cluster_.objects.push_back(collection + "/" + name_in(object));
  return created;
}

void Installation::create_roots(const std::map<std::string, std::string>& secrets) {
  PodSite site(job_);
  const PlannedFiles files =
      job_.options.via ? PlannedFiles() : Planner(job_.gang, site, 1).files();
  job_.terms.owner = dump(reference_to_owner(create("configmaps", config_map_of(job_, files))));
  if (secrets.empty()) return;
  Json secret = object_heading(job_, "v1", "Secret", job_.terms.base);
  secret["immutable"] = true;
  for (const auto& [key, value] : secrets) secret["data"][key] = encode_base64(value);
  create("secrets", secret);
}

Strings Installation::create_companions(const std::vector<Node>& objects) {
  Strings remarks;
  for (const Node& node : objects) create_companion(node_to_json(node), remarks);
  return remarks;
}

void Installation::create_companion(Json object, Strings& remarks) {
  constexpr const char* kContent = "covey.dev/content";
  const std::string kind = text_in(object, {"kind"});
  const std::string path = job_.path_of(lower(kind) + "s", name_in(object));
  const bool is_claim = kind == "PersistentVolumeClaim";
  Json& metadata = object["metadata"];
  metadata.erase("namespace");
  const std::string content = sha256_of(dump(object));
  metadata["annotations"][kContent] = content;
  // A claim's data outlives the job.
  if (!is_claim) metadata["ownerReferences"] = Json::array({Json::parse(job_.terms.owner)});
  // That of a job which has just ended goes in a moment.
  for (int tries = 0; tries < 20; ++tries, usleep(200'000)) {
    try {
      api_.create(job_.path_of(lower(kind) + "s"), object);
      return;
    } catch (const KubeError& error) {
      if (error.status() != 409) throw;
    }
    if (is_claim) return;
    const Json found = api_.find(path);
    const std::string theirs = text_in(found, {"metadata", "annotations", kContent});
    if (theirs == content) {
      api_.patch(path, object, PatchType::kStrategic);
      return;
    }
    if (found.is_null() || !theirs.empty()) continue;
    remarks.push_back(
        format("the namespace has a {} {} of its own, which the job uses in place of the file's",
               kind, name_in(object)));
    return;
  }
  throw Error(format("another job is using a {} {} with other contents; rename this job's", kind,
                     name_in(object)));
}

void Installation::create_network() {
  create("services", service_of(job_));
  Json group = pod_group_object(pod_group_of(job_));
  if (group.is_null()) return;
  group["metadata"] = object_heading(job_, "", "", name_in(group))["metadata"];
  create("podgroups", group);
}

std::string Installation::provide_account(std::string& why_not) {
  if (job_.options.supervisor == SupervisorPlace::kClient) return {};
  if (!job_.options.supervisor_account.empty()) return job_.options.supervisor_account;
  const std::string& name = job_.terms.base;
  const char* rbac = "rbac.authorization.k8s.io";
  Json binding = object_heading(job_, "rbac.authorization.k8s.io/v1", "RoleBinding", name);
  binding["roleRef"] = {{"apiGroup", rbac}, {"kind", "Role"}, {"name", name}};
  binding["subjects"].push_back(
      {{"kind", "ServiceAccount"}, {"name", name}, {"namespace", job_.terms.in_namespace}});
  try {
    try {
      create("roles", supervisor_role_of(job_, true));
    } catch (const KubeError& error) {
      // Nobody may grant a right that they lack, and a job can do without these.
      if (error.status() != 403) throw;
      create("roles", supervisor_role_of(job_, false));
    }
    create("rolebindings", binding);
    create("serviceaccounts", object_heading(job_, "v1", "ServiceAccount", name));
    return name;
  } catch (const KubeError& error) {
    if (error.status() != 403 || job_.options.supervisor == SupervisorPlace::kCluster) throw;
    why_not =
        "you may not create a service account and its role in namespace " + job_.terms.in_namespace;
    return {};
  }
}

Json Installation::start_supervisor(std::string& why_not) {
  const std::string account = provide_account(why_not);
  if (account.empty()) return {};
  Json pod = admissible_supervisor(api_, job_, account);
  try {
    api_.create(job_.path_of("pods"), pod);
  } catch (const KubeError& error) {
    if (!contains(error.what(), "quota") || job_.options.supervisor == SupervisorPlace::kCluster)
      throw;
    why_not = "the namespace's quota has no room for a supervisor's pod";
    return {};
  }

  PodSite site(job_);
  const Planner planner(job_.gang, site, 1);
  const std::vector<Role>& roles = job_.gang.job.roles;
  int left = job_.terms.earlier_attempts == 0 ? kMostPodsStartedAhead : 0;
  try {
    for (size_t role = 0; role < roles.size(); ++role) {
      if (!roles[role].depends_on.empty() || !takes_agent(job_, roles[role])) continue;
      for (int index = 0; index < roles[role].replicas && left-- > 0; ++index)
        api_.create(job_.path_of("pods"),
                    Json::parse(pod_of(job_, site, planner, {role, index, 1}, 0).text));
    }
  } catch (const KubeError&) {  // NOLINT(bugprone-empty-catch): the supervisor meets it too.
  }
  create("configmaps", object_heading(job_, "v1", "ConfigMap", state_map_of(job_)));
  return pod;
}

}  // namespace covey
