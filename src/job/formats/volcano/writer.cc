#include "base/json.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "job/formats/volcano/plugins.h"
#include "job/formats/volcano/policies.h"
#include "job/formats/volcano/volcano.h"

namespace covey {
namespace {

Json write_task(const Job& job, const Role& role, const Json& kept) {
  Json task{{"name", role.name}, {"replicas", role.replicas}};
  if (role.min_succeeded && job.success.at_least == 0) task["minAvailable"] = *role.min_succeeded;
  for (const Dependency& dependency : role.depends_on)
    task["dependsOn"]["name"].push_back(dependency.role);
  const RestartPolicy restart = write_policies(job, role, task);
  if (kept.contains(role.name) && kept[role.name].is_object()) task.update(kept[role.name]);
  task["template"] = write_pod(job, role, dns_label(role.name), false);
  task["template"]["spec"]["restartPolicy"] = name_of(restart);
  return task;
}

}  // namespace

Json write_volcano_job(const Job& job) {
  Json spec{{"schedulerName", "volcano"}};
  spec.update(kept_for(job, "volcano"));
  const Json kept_tasks = spec.value("tasks", Json::object());
  spec.erase("tasks");
  if (job.success.at_least > 0) spec["minAvailable"] = job.success.at_least;
  if (job.success.after > 0) spec["minSuccess"] = job.success.after;
  if (!job.queue.empty()) spec["queue"] = job.queue;
  if (job.retries.max != 2) spec["maxRetry"] = std::min(job.retries.max, kUnlimited - 1) + 1;
  write_volcano_plugins(job, spec);
  for (const Role& role : job.roles) spec["tasks"].push_back(write_task(job, role, kept_tasks));
  Json manifest = write_heading(job, "batch.volcano.sh/v1alpha1", "Job");
  manifest["spec"] = std::move(spec);
  return manifest;
}

}  // namespace covey
