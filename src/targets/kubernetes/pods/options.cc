#include "targets/kubernetes/pods/options.h"

#include "job/spec/field.h"

namespace covey {

KubeOptions read_kube_options(const Job& job, Diagnostics& diagnostics) {
  Fields fields(Field(job.target.options, "target", diagnostics));
  const auto text = [&](const char* key) { return fields[key].text().value_or(""); };
  const auto name = [&](const char* key, std::string_view others) {
    std::string value = text(key);
    if (value != lower(value) || !only_alphanumeric_or(value, others))
      fields[key].expected("a name of lower-case letters, digits and hyphens");
    return value;
  };
  KubeOptions options{.cluster = {text("kubeconfig"), text("context")},
                      .in_namespace = name("namespace", "-"),
                      .image = text("image"),
                      .agent_image = text("agentImage"),
                      .interface = text("interface"),
                      .pod = fields["pod"].node(),
                      .supervisor_account = name("supervisorAccount", "-."),
                      .supervisor_pod = fields["supervisorPod"].node(),
                      .queue = name("queue", "-."),
                      .min_available = fields["minAvailable"].integer(1),
                      .via = fields["via"].choice<Via>()};
  if (fields["clusterDomain"]) options.cluster_domain = name("clusterDomain", "-.");
  for (const Field& pod : {fields["pod"], fields["supervisorPod"]})
    Fields(pod).accept({"metadata", "spec"});
  if (const std::string shm = text("shm"); parse_quantity(shm).value_or(0) > 0) {
    options.shm_size = format_memory(static_cast<int64_t>(parse_quantity(shm).value()));
  } else if (!shm.empty()) {
    if (!yaml_boolean(shm)) fields["shm"].expected("a size like 16Gi, or false");
    options.has_shm = yaml_boolean(shm).value_or(true);
  }
  options.supervisor = fields["supervisor"].choice<SupervisorPlace>().value_or(options.supervisor);
  options.keep_for = fields["keepFor"].duration();
  options.gang = fields["gang"].choice<GangScheduler>().value_or(options.gang);
  options.placement_timeout =
      std::max<Duration>(fields["placementTimeout"].duration().value_or(options.placement_timeout),
                         std::chrono::seconds(1));
  if (options.gang == GangScheduler::kKueue && options.queue.empty())
    fields["gang"].error("needs a `queue` beside it", "name one of the namespace's LocalQueues");
  if (options.gang == GangScheduler::kNone && !options.via && !options.queue.empty())
    fields["queue"].error("is a gang scheduler's", "add `gang: volcano` or `gang: kueue`");
  return options;
}

}  // namespace covey
