#include "targets/kubernetes/run/pod_checks.h"

#include <filesystem>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/pod_names.h"
#include "system/os/file.h"
#include "targets/host/host_job.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/pods/manifests.h"
#include "targets/kubernetes/run/reach.h"

namespace covey {
namespace {

// The system that the job came from may let a part of it start without the rest.
std::optional<int> stated_min_available(const Job& job) {
  const Json kept = node_to_json(job.cluster);
  for (const int64_t count : {number_in(kept, {"volcano", "minAvailable"}),
                              number_in(kept, {"runPolicy", "schedulingPolicy", "minAvailable"})}) {
    if (count > 0) return static_cast<int>(count);
  }
  return std::nullopt;
}

// A name of its own lets a job run twice at once, but its commands may spell out the usual one.
std::string subdomain_for(const PodJob& job) {
  const Job& spec = job.gang.job;
  std::string text;
  for (const Role& role : spec.roles) {
    text += join(spec.command_of(role).to_argv(), " ") + dump(node_to_json(role.pod));
    for (const Env* env : {&spec.env, &role.env}) {
      for (const EnvVar& variable : *env) text += variable.value;
    }
  }
  for (const Role& role : spec.roles) {
    const Strings labels = split(spec.hostname_of(role, 0), '.');
    if (labels.size() > 1 &&
        (labels[1] == stated_subdomain(role) || contains(text, "." + labels[1])))
      return labels[1];
  }
  return job.terms.base;
}

bool is_on_a_volume(const Job& job, const std::string& path) {
  const auto holds = [&](const Volume& volume) {
    return volume.kind != Volume::Kind::kScratch && lies_within(path, volume.mount_path);
  };
  return std::ranges::any_of(job.volumes, holds) ||
         std::ranges::any_of(job.roles, [&](const Role& role) {
           return std::ranges::any_of(role.setup.volumes, holds);
         });
}

void settle_output(PodJob& job, const std::optional<std::string>& stated,
                   Diagnostics& diagnostics) {
  const Job& spec = job.gang.job;
  const std::string path = stated.value_or(spec.output.path);
  if (!stated) job.terms.output_claim = spec.output.claim;
  if (path.starts_with("claim:")) {
    const size_t folder = std::min(path.find('/'), path.size());
    job.terms.output_claim = path.substr(6, folder - 6);
    job.terms.output += path.substr(folder);
    if (contains(path + "/", "/../"))
      diagnostics.error({{}, "--output"}, "leads out of the claim", "name a folder without `..`");
  }
  if (path.starts_with("pod:")) {
    job.terms.output = path.substr(4);
    if (!is_on_a_volume(spec, job.terms.output))
      diagnostics.error({{}, "--output"},
                        quote(job.terms.output) + " is on none of this job's volumes",
                        "add that volume");
  }
  if (path.starts_with('/') && is_on_a_volume(spec, path)) job.terms.output = path;
}

void check_role(const PodJob& job, const Role& role, Diagnostics& diagnostics) {
  const Job& spec = job.gang.job;
  const Json pod = template_of(job, role);
  if (text_in(pod["spec"]["containers"][0], {"image"}).empty())
    diagnostics.error(spec.where("image"), "is required on Kubernetes",
                      "add `image`, here or in the profile");
  if (job.options.via) return;
  const std::string architecture = text_in(pod, {"spec", "nodeSelector", "kubernetes.io/arch"});
  if (!architecture.empty() && architecture != own_node_architecture() &&
      job.options.agent_image.empty()) {
    diagnostics.error(spec.where_in(role, "pod"),
                      format("asks for {} nodes, and this Covey's agent is for {}", architecture,
                             own_node_architecture()),
                      "set `agentImage` in the target");
  }
  const bool is_shipped = spec.ship_workdir && !spec.code && !role.workdir.starts_with('/');
  if (is_shipped && std::filesystem::path(spec.workdir_of(role))
                        .lexically_relative(spec.absolute(spec.workdir))
                        .string()
                        .starts_with("..")) {
    diagnostics.error(spec.where_in(role, "workdir"),
                      "is outside the job's workdir, which alone is shipped",
                      "make the job's `workdir` a directory that holds it");
  }
  if (takes_agent(job, role)) return;
  const bool uses_mpi = job.gang.launches_remotely() && role.name != "worker";
  if (launched_per_replica(role) == 1 && !spec.code && !uses_mpi) return;
  diagnostics.error(
      spec.where_in(role),
      format("leaves its command to the image's entry point, and {} a command that Covey starts",
             spec.code  ? "`code` needs"
             : uses_mpi ? "an MPI launcher needs"
                        : "several processes need"),
      "pass --command with that entry point");
}

}  // namespace

PodJob assemble_for_pods(Job job, const std::optional<std::string>& entry_point,
                         Diagnostics& diagnostics) {
  Diagnostics reported_by_check_job;
  PodJob pods{.written = job, .options = read_kube_options(job, reported_by_check_job)};
  if (!pods.options.min_available) pods.options.min_available = stated_min_available(job);
  if (job.image.empty()) job.image = pods.options.image;
  pods.gang = check_job(std::move(job), diagnostics);
  if (entry_point) fill_in_entry_point(pods.gang, *entry_point, diagnostics);
  return pods;
}

PodJob settle_pod_job(const JobRequest& request, Diagnostics& diagnostics) {
  Job written = request.job;
  if (!request.options.workdir.empty()) written.ship_workdir = true;
  if (written.code && written.code->mount_path.empty())
    start_in_checkout(written, request.dir.code());
  PodJob job = assemble_for_pods(std::move(written), request.options.entry_point, diagnostics);
  if (diagnostics.has_errors()) return job;
  const Job& spec = job.gang.job;
  PodTerms& terms = job.terms;
  terms.id = request.id;
  terms.earlier_attempts = request.earlier_attempts;
  terms.in_namespace = job.options.in_namespace;
  if (terms.in_namespace.empty() && spec.cluster.find("namespace") != nullptr)
    terms.in_namespace = spec.cluster_namespace();
  terms.base = object_name(spec.name, 28) + "-" + lower(request.id);
  if (request.earlier_attempts > 0) terms.base += format("-{}", request.earlier_attempts);
  terms.service = subdomain_for(job);
  settle_output(job, request.stated_output, diagnostics);
  for (const Role& role : spec.roles) {
    if (role.replicas == 0) continue;
    check_role(job, role, diagnostics);
    terms.keeps_files = terms.keeps_files || (!job.options.via && takes_agent(job, role));
  }
  terms.ships_code = terms.keeps_files && (spec.code || spec.ship_workdir);
  if (terms.ships_code && !spec.code && request.is_to_run() &&
      !is_directory(spec.absolute(spec.workdir))) {
    diagnostics.error(spec.where("workdir"),
                      "there is no directory " + quote(spec.absolute(spec.workdir)),
                      "for a directory of the image, add `shipWorkdir: false`");
  }
  return job;
}

}  // namespace covey
