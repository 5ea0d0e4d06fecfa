#include "targets/kubernetes/run/helper_admission.h"

#include "base/json.h"
#include "system/os/file.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_group.h"
#include "targets/kubernetes/pods/helper_pods.h"
#include "targets/kubernetes/pods/limit_ranges.h"

namespace covey {
namespace {

Json limit_rules_of(KubeApi& api, const std::string& pods) {
  Json rules = Json::array();
  try {
    api.list(parent_of(pods) + "/limitranges", "", [&](const Json& range) {
      for (const Json& rule : value_at(range, {"spec", "limits"})) rules.push_back(rule);
    });
  } catch (const KubeError& error) {
    if (error.status() != 403) throw;
  }
  return rules;
}

Json within_rules(Json pod, const Json& rules) {
  Json& spec = pod["spec"];
  fit_to_limit_ranges(spec["containers"][0]["resources"], rules);
  if (!spec.contains("initContainers")) return pod;
  for (Json& init : spec["initContainers"]) {
    if (text_in(init, {"name"}) == "covey-agent")
      init["resources"] = spec["containers"][0]["resources"];
  }
  return pod;
}

// What admission would make of the pod, or null.
Json as_admitted(KubeApi& api, const PodJob& job, const Json& pod) {
  try {
    return api.dry_run(job.path_of("pods"), pod);
  } catch (const KubeError&) {
    return nullptr;
  }
}

// Admission gives a pod that names no pull secrets those of its account.
void add_pull_secrets(KubeApi& api, const PodJob& job, Json& pod, const Json& admitted) {
  if (!value_at(pod, {"spec", "imagePullSecrets"}).empty()) return;
  Json as_the_job = pod;
  as_the_job["spec"]["serviceAccountName"] = account_of(job);
  for (const Json& trial : {as_admitted(api, job, as_the_job), admitted}) {
    for (const Json& secret : value_at(trial, {"spec", "imagePullSecrets"})) {
      Json& secrets = pod["spec"]["imagePullSecrets"];
      if (!has_entry(secrets, "name", text_in(secret, {"name"}))) secrets.push_back(secret);
    }
  }
}

}  // namespace

Json within_limit_ranges(KubeApi& api, const std::string& pods, Json pod) {
  return within_rules(std::move(pod), limit_rules_of(api, pods));
}

Json admissible_supervisor(KubeApi& api, const PodJob& job, const std::string& account) {
  const Json rules = limit_rules_of(api, job.path_of("pods"));
  const Json plain = supervisor_pod_of(job, account);
  Json pod = within_rules(with_disk_for_logs(plain), rules);
  Json admitted = as_admitted(api, job, pod);
  // It is better off without disk than over a quota, or in a default queue that has none to give.
  if (admitted.is_null() || !text_in(admitted, {"metadata", "labels", kKueueQueueLabel}).empty()) {
    pod = within_rules(plain, rules);
    admitted = as_admitted(api, job, pod);
  }
  add_pull_secrets(api, job, pod, admitted);
  return pod;
}

}  // namespace covey
