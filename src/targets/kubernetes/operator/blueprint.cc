#include "targets/kubernetes/operator/blueprint.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "job/formats/kubeflow/kinds.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "job/formats/volcano/policies.h"
#include "job/spec/restarts.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/gang_scheduling.h"
#include "targets/kubernetes/operator/mpi_access.h"
#include "targets/kubernetes/operator/object_reader.h"
#include "targets/kubernetes/operator/pod_site.h"
#include "targets/kubernetes/operator/pods.h"
#include "targets/kubernetes/operator/volcano_plugins.h"
#include "targets/kubernetes/pods/pod_builder.h"
#include "targets/kubernetes/pods/pod_edits.h"

namespace covey {
namespace {

void throw_errors(const Diagnostics& diagnostics, Family family) {
  constexpr size_t kMostTold = 5;
  Strings errors = findings_of(diagnostics, Severity::kError, family);
  errors.resize(std::min(errors.size(), kMostTold));
  if (!errors.empty()) throw Error(join(errors, "; "));
}

// Under OnFailure and Always the kubelet restarts containers in place, as it does upstream.
std::string pod_restart_policy(const Blueprint& blueprint, const Role& role, const Json* entry) {
  if (entry == nullptr) return "Never";
  std::string stated = text_in(*entry, {"restartPolicy"});
  if (stated.empty()) stated = text_in(*entry, {"template", "spec", "restartPolicy"});
  const Family family = blueprint.head.family;
  if (stated.empty()) {
    stated = family == Family::kMpiSsh && role.name == "launcher"
                 ? "OnFailure"
                 : blueprint.head.conventions().usual_restart_policy;
    if (stated.empty()) stated = name_of(blueprint.kubeflow->restart_policy);
  }
  if (!equal_ignoring_case(stated, "OnFailure") && !equal_ignoring_case(stated, "Always"))
    return "Never";
  const bool runs_again = std::ranges::any_of(role.rules, [](const Rule& rule) {
    return rule.when == Trigger::kSucceeded && is_restart(rule.then);
  });
  return runs_again ? "Always" : "OnFailure";
}

void adapt_native_pod(const Job& job, const Role& role, Json& pod) {
  for (const auto& [key, value] : job.labels) {
    if (is_legal_label(key, value)) pod["metadata"]["labels"].emplace(key, Json(value));
  }
  if (!job.workdir.empty() || !role.workdir.empty())
    main_container_in(pod)["workingDir"] = job.workdir_of(role);
  pod["spec"].emplace("terminationGracePeriodSeconds",
                      kDefaultGracePeriod / std::chrono::seconds(1));
}

void adapt_volcano_pod(const Blueprint& blueprint, Json& spec) {
  const Json kept = kept_for(blueprint.job(), "volcano");
  for (const char* key : {"schedulerName", "priorityClassName"}) {
    if (kept.contains(key)) spec.emplace(std::string(key), Json(kept[key]));
  }
  // It would wait for ever for a scheduler that is not there.
  if (text_in(spec, {"schedulerName"}) == "volcano" &&
      blueprint.settings.gang_scheduler != "volcano")
    spec.erase("schedulerName");
  if (value_at(spec, {"hostNetwork"}) == true) spec.emplace("dnsPolicy", "ClusterFirstWithHostNet");
}

// `as_read` is the job before `assemble`, which adds the template's own variables to the role.
RoleBlueprint draw_role(const Blueprint& blueprint, const Json& object, const Job& as_read,
                        const Role& assembled) {
  const JobHead& head = blueprint.head;
  const Role* known = as_read.find_role(assembled.name);
  const Role& role = known != nullptr ? *known : assembled;
  const WrittenRole written =
      known != nullptr ? written_role(head, object, as_read, role) : WrittenRole{role.name};
  std::string container = head.family == Family::kTrainer ? role.name : "main";
  if (head.family == Family::kKubeflow) {
    container = blueprint.kubeflow->container;
  } else if (written.entry != nullptr) {
    const Json& containers = value_at(*written.entry, {"template", "spec", "containers"});
    if (containers.size() == 1) container = text_in(containers.front(), {"name"});
  }
  const Json given = write_pod(as_read, role, container, false);
  Json pod = head.owned("v1", "Pod", "");
  for (const char* key : {"labels", "annotations"}) {
    for (const auto& entry : value_at(given, {"metadata", key}).items())
      pod["metadata"][key].emplace(entry.key(), Json(entry.value()));
  }
  pod["spec"] = given["spec"];
  pod["spec"]["restartPolicy"] = pod_restart_policy(blueprint, role, written.entry);
  if (head.family == Family::kKubeflow) {
    add_port(main_container_in(pod), std::string(blueprint.kubeflow->port_name),
             blueprint.kubeflow->port);
  }
  if (head.family == Family::kVolcano) adapt_volcano_pod(blueprint, pod["spec"]);
  if (head.family == Family::kCovey) adapt_native_pod(as_read, role, pod);

  Strings terms;
  for (const Json labels = role_labels(blueprint, role); const auto& label : labels.items())
    terms.push_back(label.key() + "=" + text_in(label.value(), {}));
  RoleBlueprint drawn{written.type, join(terms, ","), pod, requests_of(pod)};
  if (head.family == Family::kVolcano && written.entry != nullptr) {
    drawn.min_available = value_at(*written.entry, {"minAvailable"});
    drawn.policies = value_at(*written.entry, {"policies"});
  }
  return drawn;
}

size_t find_leader(const Job& job) {
  const Role* role = job.find_role(kubeflow_leader(job));
  return role == nullptr ? 0 : static_cast<size_t>(role - job.roles.data());
}

int min_available_of(const Job& job) {
  int64_t sum = 0;
  for (const Role& role : job.roles) sum += role.replicas;
  const int64_t stated =
      number_in(kept_for(job, "volcano"), {"minAvailable"},
                number_in(kept_for(job, "runPolicy"), {"schedulingPolicy", "minAvailable"}));
  if (stated > 0) return static_cast<int>(std::min(stated, sum));
  int tasks = 0;
  for (const Role& role : job.roles) tasks += role.min_succeeded.value_or(role.replicas);
  return tasks;
}

void read_volcano_terms(const Json& object, Blueprint& blueprint) {
  const Job& job = blueprint.job();
  blueprint.policies = value_at(object, {"spec", "policies"});
  blueprint.queue = job.queue.empty() ? "default" : job.queue;
  blueprint.priority_class = text_in(object, {"spec", "priorityClassName"});
  blueprint.created =
      parse_api_time(text_in(object, {"metadata", "creationTimestamp"})).value_or(Instant());
}

void check_agent(const Blueprint& blueprint, Diagnostics& diagnostics) {
  const Job& job = blueprint.job();
  const Place annotation{{}, format("metadata.annotations.{}", kAgentAnnotation)};
  const bool is_native = blueprint.head.family == Family::kCovey;
  if (blueprint.has_agent && blueprint.settings.agent_image.empty())
    diagnostics.error(annotation, "the operator was started without --agent-image");
  if (is_native && blueprint.gang.launches_remotely()) {
    diagnostics.error(job.where("framework"), "a CoveyJob cannot have this", "use an MPIJob");
    return;
  }
  if ((is_native || blueprint.has_agent) &&
      std::ranges::count(blueprint.gang.plugins, "ssh", &Gang::NamedPlugin::name) > 0) {
    diagnostics.error(is_native ? job.where("plugins.ssh") : annotation,
                      "the operator's agents cannot stand in for ssh or start MPI ranks");
  }
  for (const Role& role : job.roles) {
    if (blueprint.has_agent && blueprint.gang.lacks_command(role))
      diagnostics.error(job.where_in(role), "needs a command, for the agent to run");
    if (role.replicas == 0 || !is_native || blueprint.has_agent) continue;
    if (!needs_agent(role, blueprint.planner->plan(role, 0, 1))) continue;
    diagnostics.error(job.where_in(role, launched_per_replica(role) > 1 ? "processes" : ""),
                      "a pod with several processes needs an agent",
                      format(R"(add the annotation {}: "true")", kAgentAnnotation));
  }
}

std::string ssh_directory_of(const Json& object, const Json& runtime) {
  std::string path = text_in(object, {"spec", "sshAuthMountPath"});
  if (path.empty()) path = text_in(runtime, {"spec", "mlPolicy", "mpi", "sshAuthMountPath"});
  return path.empty() ? "/root/.ssh" : path;
}

void add_objects(Blueprint& blueprint, const Json& object, const Json& runtime) {
  const JobHead& head = blueprint.head;
  const Job& job = blueprint.job();
  if (has_subdomain(blueprint)) {
    const std::string name = replace_all(split(job.hostname, '.').at(1), "{job}", head.name);
    blueprint.objects.push_back(make_headless_service(head, name, {{kOwnerLabel, head.uid}}));
  }
  for (const Node& claim : job.objects) {
    const Json given = node_to_json(claim);
    blueprint.objects.push_back(head.owned("v1", "PersistentVolumeClaim", name_in(given)));
    blueprint.objects.back()["spec"] = value_at(given, {"spec"});
  }
  arrange_gang_scheduling(blueprint);
  arrange_host_files(blueprint);
  if (head.family == Family::kVolcano) {
    arrange_volcano_plugins(blueprint, object);
  } else if (blueprint.gang.launches_remotely()) {
    arrange_mpi_access(blueprint, ssh_directory_of(object, runtime));
  }
}

}  // namespace

std::unique_ptr<Blueprint> read_blueprint(const JobHead& head, const Json& object,
                                          const Json& runtime, const PodSettings& settings) {
  auto made = std::make_unique<Blueprint>();
  Blueprint& blueprint = *made;
  blueprint.head = head;
  blueprint.settings = settings;
  blueprint.kubeflow = find_kubeflow_kind(head.kind->kind);
  blueprint.has_agent = text_in(object, {"metadata", "annotations", kAgentAnnotation}) == "true";
  Diagnostics diagnostics;
  Job job = read_job_object(head, object, runtime, diagnostics);
  throw_errors(diagnostics, head.family);
  // Those that follow are about running a pod's template away from Kubernetes.
  blueprint.warnings = findings_of(diagnostics, Severity::kWarning, head.family);
  std::erase_if(blueprint.warnings,
                [](const std::string& text) { return contains(text, kOnlyUnderOperator); });
  // `kubectl exec` does not wait for a worker, as ssh is told to.
  if (head.family == Family::kMpiExec && job.find_role("worker") != nullptr)
    job.find_role("launcher")->depends_on = {{"worker", Milestone::kStarted}};
  blueprint.is_empty = has_no_pods(head, job);
  // Without pods there is nothing to wire, and no framework could be content.
  Diagnostics ignored;
  if (blueprint.is_empty) {
    job.framework = "none";
    std::erase_if(job.plugins, [](const PluginChoice& plugin) { return plugin.name != "svc"; });
  }
  blueprint.gang = assemble(job, blueprint.is_empty ? ignored : diagnostics);
  throw_errors(diagnostics, head.family);

  blueprint.site = make_pod_site(blueprint);
  blueprint.planner = std::make_unique<Planner>(blueprint.gang, *blueprint.site, 1);
  check_agent(blueprint, diagnostics);
  throw_errors(diagnostics, head.family);
  blueprint.charter = charter_of(blueprint.job());
  blueprint.charter.elastic.reset();  // Here the object says how many replicas there are.
  // Upstream, a job ends the moment that it is decided.
  if (head.family != Family::kCovey) {
    blueprint.charter.grace_period = {};
    blueprint.charter.success.lets_finish = false;
  }
  blueprint.leader = find_leader(blueprint.job());
  blueprint.min_available = min_available_of(blueprint.job());
  if (head.family == Family::kVolcano) read_volcano_terms(object, blueprint);
  // Its workers look the master's name up as they start.
  if (const Role* master = blueprint.job().find_role("master");
      head.kind->kind == "PyTorchJob" && master != nullptr && master->replicas > 0) {
    blueprint.gate = GateKind::kMaster;
  }
  for (const Role& role : blueprint.job().roles)
    blueprint.roles.push_back(draw_role(blueprint, object, job, role));
  add_objects(blueprint, object, runtime);
  return made;
}

}  // namespace covey
