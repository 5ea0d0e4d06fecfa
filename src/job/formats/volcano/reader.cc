#include <algorithm>

#include "base/format.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/formats/volcano/plugins.h"
#include "job/formats/volcano/policies.h"
#include "job/formats/volcano/volcano.h"
#include "job/spec/commands.h"
#include "job/spec/objects.h"

namespace covey {
namespace {

// For `maxRetry`, zero means that it is not set.
int read_max_retry(const Field& field) {
  const int value = field.integer(0).value_or(0);
  return value > 0 ? value : 3;
}

void read_task(const Field& item, const Field& plugins, const VolcanoPolicies& of_job, Job& job) {
  Fields fields(item, kLenient);
  fields.redirect({"restartPolicy"}, "this goes in the template's `spec`");
  const std::string name = fields["name"].text().value_or(format("default{}", job.roles.size()));
  Role& role = add_role(job, name, item, fields["replicas"], 0);
  if (!fields["replicas"]) item.warning("has no `replicas`, which for Volcano means none");
  // Kubernetes would take an absent policy as Always, and the job could never complete.
  const RestartPolicy restart =
      import_pod(fields["template"], main_container_of(plugins, item), job, role)
          .value_or(RestartPolicy::kOnFailure);
  role.rules = rules_for_task(read_policies(fields["policies"]), of_job, restart,
                              read_max_retry(fields["maxRetry"]));
  role.min_succeeded = fields["minAvailable"].integer(0, role.replicas);

  Fields depends(fields["dependsOn"], kLenient);
  for (const std::string& other : depends["name"].texts()) {
    role.depends_on.push_back({lower(other), Milestone::kStarted});
    job.where.record("roles." + role.name + ".dependsOn", depends["name"].place());
  }
  if (depends["iteration"].text() == "any" && role.depends_on.size() > 1) {
    depends["iteration"].warning("Covey waits for all of these tasks");
  }
  const Field pod = fields["template"]["spec"];
  if (pod["hostname"] || pod["subdomain"]) {
    role.hostname = format("{}.{}", pod["hostname"].text().value_or("{job}-{role}-{replica}"),
                           pod["subdomain"].text().value_or("{job}"));
  }
  for (const char* key : {"topologyPolicy", "partitionPolicy"}) {
    if (fields[key])
      job.cluster.at("volcano").at("tasks").at(role.name).at(key) = fields[key].node();
  }
}

void read_volumes(const Field& list, Job& job) {
  for (const Field& item : list.items()) {
    Fields fields(item, kLenient);
    Volume volume{fields.required("mountPath").text().value_or("/"), {}, false};
    // The kubelet takes a relative one to start at the root.
    if (volume.mount_path.empty()) fields["mountPath"].expected("a path");
    if (!volume.mount_path.starts_with('/')) volume.mount_path.insert(0, "/");
    volume.place = item.place();
    volume.storage.claim = fields["volumeClaimName"].text().value_or("");
    const Field claim = fields["volumeClaim"];
    if (volume.storage.claim.empty() == !claim)
      item.error("needs exactly one of volumeClaimName and volumeClaim");
    if (claim) {
      volume.storage.claim = format("{}-pvc-{}", dns_label(job.name), job.volumes.size());
      add_claim(job, volume.storage.claim, claim.node());
    }
    job.volumes.push_back(std::move(volume));
  }
}

bool completes_job(const Role& role) {
  return std::ranges::any_of(role.rules, [](const Rule& rule) {
    return rule.when == Trigger::kRoleSucceeded && rule.then == Action::kSucceed;
  });
}

void read_success(Fields& spec, Job& job) {
  int64_t replicas = 0;
  int64_t tasks_minimum = 0;
  for (const Role& role : job.roles) {
    replicas += role.replicas;
    tasks_minimum += role.min_succeeded.value_or(role.replicas);
  }
  const Field stated = spec["minAvailable"];
  int minimum = stated.integer(0).value_or(0);
  if (minimum > replicas) {
    stated.error("is more than the job's " + counted(replicas, "replica"));
    minimum = 0;
  }
  keep(job, "volcano", stated);
  job.success.after = spec["minSuccess"].integer(1).value_or(0);
  job.where.record("success.after", spec["minSuccess"].place());

  // A task that ends the job does not wait for the others, and sshd never ends.
  const bool one_decides = std::ranges::any_of(job.roles, completes_job);
  const auto only_serves = [&](const Role& role) {
    return one_decides ? !completes_job(role) : only_runs_sshd(role.command);
  };
  const bool has_services =
      std::ranges::any_of(job.roles, only_serves) && !std::ranges::all_of(job.roles, only_serves);
  for (Role& role : job.roles) {
    if (has_services && only_serves(role)) role.completion = Completion::kService;
    // Stated, so that the framework's defaults do not change Volcano's rule.
    if (!role.completion && job.framework != "ray") role.completion = Completion::kRequired;
    if (!has_services && minimum > 0 && minimum < tasks_minimum) role.min_succeeded = 0;
  }
  if (!has_services && minimum > 0 && minimum != tasks_minimum) job.success.at_least = minimum;
}

Field framework_of(const Field& root, Fields& spec) {
  if (const Field field = spec["framework"]) return field;
  if (const Field field = root["framework"]) return field;
  for (const Field& annotation : root["metadata"]["annotations"].entries()) {
    const std::string& key = annotation.key();
    if (key == "framework" || (key.ends_with("/framework") && contains(key, "volcano")))
      return annotation;
    // Under another prefix, it may be a team's own note.
    const bool is_known =
        is_among(lower(annotation.node().text),
                 {"pytorch", "tensorflow", "mpi", "xgboost", "jax", "paddle", "mxnet", "ray"});
    if (key.ends_with("/framework") && is_known) return annotation;
  }
  return spec["framework"];
}

}  // namespace

Job read_volcano_job(const Field& root) {
  Fields top(root, kLenient);
  top.accept({"framework"});
  Job job = start_import(top);
  job.hostname = "{job}-{role}-{replica}.{job}";
  Fields spec(top.required("spec"), kLenient);
  const VolcanoPolicies policies = read_policies(spec["policies"]);
  const Field tasks = spec.required("tasks");
  job.where.record("roles", tasks.place());
  if (tasks.is_list() && tasks.node().is_blank()) tasks.error("is empty");
  for (const Field& item : tasks.items()) read_task(item, spec["plugins"], policies, job);
  // Volcano counts attempts, not retries.
  job.retries.max = read_max_retry(spec["maxRetry"]) - 1;
  job.queue = spec["queue"].text().value_or("");
  for (const char* key : {"schedulerName", "priorityClassName", "ttlSecondsAfterFinished",
                          "networkTopology", "runningEstimate"}) {
    keep(job, "volcano", spec[key]);
  }
  read_volumes(spec["volumes"], job);
  read_volcano_plugins(spec["plugins"], framework_of(root, spec), job);
  read_success(spec, job);
  return job;
}

Job read_job_template(const Field& root) {
  Job job = read_volcano_job(root);
  job.is_template = true;
  return job;
}

}  // namespace covey
