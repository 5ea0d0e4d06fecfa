#include "targets/kubernetes/pods/manifests.h"

#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/spec/expansion.h"
#include "job/spec/pod_marks.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/pods/agent_pod.h"
#include "targets/kubernetes/pods/pod_builder.h"
#include "targets/kubernetes/pods/pod_edits.h"

namespace covey {
namespace {

std::string file_key(size_t index) { return format("file-{}", index); }

// What a job of `covey run` adds to a pod: its place, its key, and its code, files and output.
class SupervisedPod {
 public:
  SupervisedPod(const PodJob& job, const PodSite& site, const Planner& planner,
                const ReplicaRun& run)
      : job_(job),
        site_(site),
        files_(planner.files()),
        run_(run),
        role_(job.gang.job.roles.at(run.role)),
        plan_(planner.plan(role_, run.index, run.attempt)),
        pod_(template_of(job, role_)) {}

  PodManifest build(int round, Attendance attendance) && {
    PodManifest manifest{
        .name = object_name(format("{}-{}-{}", job_.terms.base, role_.name, run_.index), 54)};
    if (run_.attempt > 1 || round > 0) manifest.name += format("-a{}", run_.attempt);
    if (round > 0) manifest.name += format("r{}", round);
    name_and_place(manifest.name, round);
    ReplicaPodSpec spec{.conventions = conventions_of(Family::kSupervised),
                        .marks = {{"job", job_.terms.id},
                                  {"roleLabel", object_name(role_.name)},
                                  {"index", std::to_string(run_.index)},
                                  {"attempt", std::to_string(run_.attempt)},
                                  {"round", std::to_string(round)}},
                        .hostname = site_.hostname(role_, run_.index),
                        .subdomain = job_.terms.service,
                        .start = start_for(attendance),
                        .agent_image = job_.options.agent_image};
    if (job_.options.has_shm) spec.shared_memory = job_.options.shm_size;
    if (spec.start == PodStart::kAtGate) spec.gate_port = site_.gate_port(role_, run_.index);
    LaunchReplica launch = spec.start == PodStart::kDirectly ? LaunchReplica() : order();
    build_pod(pod_, spec, plan_, launch);
    if (spec.start == PodStart::kAtGate) {
      add_key(job_, pod_);
      allow_time_for_collecting();
      manifest.launch = std::move(launch);
      manifest.launch->metric_patterns = job_.gang.job.metrics;
      manifest.launch->python_directory = format("{}/python", kPodHome);
      manifest.launch->output = job_.terms.output;
      manifest.launch->stall_timeout = job_.gang.job.stall_timeout;
      manifest.launch->grace_period = job_.gang.job.grace_period;
      manifest.launch->preload = job_.gang.job.preload;
      manifest.launch->may_stay = may_stay();
    }
    add_volumes();
    manifest.container = main()["name"];
    manifest.text = dump(pod_);
    return manifest;
  }

 private:
  Json& main() { return main_container_in(pod_); }

  PodStart start_for(Attendance attendance) const {
    if (!takes_agent(job_, role_)) return PodStart::kDirectly;
    if (attendance == Attendance::kSupervised) return PodStart::kAtGate;
    if (!needs_agent(role_, plan_)) return PodStart::kDirectly;
    if (!job_.options.agent_image.empty()) return PodStart::kUnderAgent;
    throw Error(
        format("a pod of role {} has several processes, which takes an agent; add `target: {{type: "
               "kubernetes, agentImage: IMAGE}}`, with an image from deploy/Dockerfile. `covey run "
               "--on kubernetes` needs none",
               role_.name));
  }

  // An evicted pod is removed as soon as its files are safe.
  void allow_time_for_collecting() {
    constexpr int64_t kCollectingSeconds = 60;
    Json& grace = pod_["spec"]["terminationGracePeriodSeconds"];
    grace = grace.get<int64_t>() + kCollectingSeconds;
  }

  // Other containers would not run again, and Kueue admits each attempt anew.
  bool may_stay() const {
    return role_.setup.companions.empty() && !job_.terms.output_is_fleeting() &&
           job_.options.gang != GangScheduler::kKueue;
  }
  void name_and_place(const std::string& name, int round) {
    Json heading = object_heading(job_, "v1", "Pod", name);
    for (const char* key : {"labels", "annotations"}) {
      const Json& stated = value_at(pod_, {"metadata", key});
      if (stated.is_object()) lay_beneath(heading["metadata"][key], stated);
      for (const auto& [mark, value] : added_marks(job_.gang.job, role_, key))
        heading["metadata"][key][mark] = fill_in_marks(value, job_.terms.id, run_.index);
    }
    heading["spec"] = std::move(pod_["spec"]);
    pod_ = std::move(heading);
    Json& spec = pod_["spec"];
    spec["restartPolicy"] = "Never";
    spec["terminationGracePeriodSeconds"] =
        std::chrono::ceil<std::chrono::seconds>(job_.gang.job.grace_period).count();
    // A peer's bare host name then resolves too, with no Service for each pod.
    spec["dnsConfig"]["searches"].push_back(format(
        "{}.{}.svc.{}", job_.terms.service, job_.terms.in_namespace, job_.options.cluster_domain));
    // Only a preference: such a node is better than none.
    for (const std::string& node : job_.shunned_nodes) {
      const Json other{{"key", "metadata.name"}, {"operator", "NotIn"}, {"values", Strings{node}}};
      spec["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].push_back(
          {{"weight", 100}, {"preference", {{"matchFields", Json::array({other})}}}});
    }
    PodGroup group = pod_group_of(job_);
    if (group.scheduler == GangScheduler::kKueue) prepare_for_kueue(group, round);
    join_pod_group(pod_, group, role_.name);
  }

  // Kueue admits a group once, whole. So each set of pods that starts together is one.
  void prepare_for_kueue(PodGroup& group, int round) {
    // Otherwise a group with a failed pod would keep its quota for a replacement for ever.
    pod_["metadata"]["annotations"]["kueue.x-k8s.io/retriable-in-group"] = "false";
    for (const auto& [key, value] : job_.gang.job.labels) {
      if (key == "kueue.x-k8s.io/priority-class") pod_["metadata"]["labels"].emplace(key, value);
    }
    group.name += format("-a{}r{}", run_.attempt, round);
    if (role_.depends_on.empty()) return;
    group.name = object_name(format("{}-{}-{}", group.name, role_.name, run_.index));
    group.min_members = 1;
  }

  std::string code_directory() const { return site_.code_directory(role_); }

  std::string start_directory() const {
    const Job& job = job_.gang.job;
    const std::string& stated = role_.workdir.empty() ? job.workdir : role_.workdir;
    const bool starts_in_code =
        job_.terms.ships_code && (!job.code || job.code->mount_path.empty());
    if (!starts_in_code)
      return stated.starts_with('/') && role_.setup.working_dir.empty() ? stated : "";
    const std::filesystem::path inside =
        std::filesystem::path(job.workdir_of(role_)).lexically_relative(job.absolute(job.workdir));
    if (*inside.begin() == "..") return job.workdir_of(role_);
    return inside == "." ? code_directory() : (code_directory() / inside).string();
  }

  LaunchReplica order() const {
    LaunchReplica launch = order_for_pod(role_, run_.index, run_.attempt, plan_);
    for (ProcessOrder& process : launch.processes) process.workdir = start_directory();
    if (plan_.takes_commands) launch.command_socket = site_.command_socket(role_, run_.index);
    launch.own_hosts = site_.own_hosts();
    launch.directories = {job_.terms.output};
    return launch;
  }

  void add_volumes() {
    std::vector<std::pair<std::string, std::string>> shared;  // Volumes, and where they go.
    if (const std::string& claim = job_.terms.output_claim;
        job_.terms.output == kPodOutput || !claim.empty()) {
      add_volume(pod_, "covey-output",
                 claim.empty() ? Json{{"emptyDir", Json::object()}}
                               : Json{{"persistentVolumeClaim", {{"claimName", claim}}}});
      shared.emplace_back("covey-output", kPodOutput);
    }
    if (!files_.empty()) {
      Json items = Json::array();
      for (const auto& [path, file] : files_) {
        items.push_back({{"key", file_key(items.size())},
                         {"path", path},
                         {"mode", file.executable ? 0555 : 0444}});
      }
      add_volume(pod_, "covey-files",
                 {{"configMap", {{"name", job_.terms.base}, {"items", items}}}});
      shared.emplace_back("covey-files", kPodFiles);
    }
    add_plugin_volumes();
    add_temporary_directory();
    if (job_.terms.ships_code && takes_agent(job_, role_) && code_directory() != kPodCode)
      add_mount(main(), "covey", code_directory(), "code");
    equip_companions(shared);
    for (const auto& [volume, path] : shared) add_mount(main(), volume, path);
  }

  // Python, Open MPI and Ray all count on one.
  void add_temporary_directory() {
    if (value_at(main(), {"securityContext", "readOnlyRootFilesystem"}) != true ||
        has_entry(value_at(main(), {"volumeMounts"}), "mountPath", "/tmp"))
      return;
    add_volume(pod_, "covey-tmp", {{"emptyDir", Json::object()}});
    add_mount(main(), "covey-tmp", "/tmp");
  }

  void add_plugin_volumes() {
    const size_t stated = job_.gang.job.volumes.size() + role_.setup.volumes.size();
    for (size_t i = stated; i < plan_.volumes.size(); ++i) {
      const Volume& volume = plan_.volumes[i];
      if (volume.kind == Volume::Kind::kScratch) {
        add_volume(pod_, "covey-" + volume.name, {{"emptyDir", Json::object()}});
        add_mount(main(), "covey-" + volume.name, volume.mount_path);
      } else {
        add_mount(main(), "covey-files", volume.mount_path,
                  volume.storage.path.substr(std::string_view(kPodFiles).size() + 1));
      }
    }
  }

  void equip_companions(const std::vector<std::pair<std::string, std::string>>& mounts) {
    size_t next = 0;
    for (const std::string list : {"initContainers", "containers"}) {
      const size_t count = value_at(pod_, {"spec", list}).size();
      for (size_t i = list == "containers" ? 1 : 0; i < count; ++i) {
        Json& container = pod_["spec"][list][i];
        const auto is_own = [&](const Json& own) {
          return text_in(own, {"name"}) == text_in(container, {"name"});
        };
        if (next == role_.setup.companions.size() ||
            text_in(container, {"name"}) == "covey-agent" ||
            std::ranges::any_of(value_at(node_to_json(job_.options.pod), {"spec", list}), is_own)) {
          continue;
        }
        add_variables(container, plan_.processes[next++].env, false);
        for (const auto& [volume, path] : mounts) add_mount(container, volume, path);
      }
    }
  }

  const PodJob& job_;
  const PodSite& site_;
  const PlannedFiles& files_;
  ReplicaRun run_;
  const Role& role_;
  ReplicaPlan plan_;
  Json pod_;
};

}  // namespace

Json object_heading(const PodJob& job, std::string_view api_version, std::string_view kind,
                    const std::string& name) {
  Json labels = Json::object();
  for (const auto& [key, value] : job.gang.job.labels) {
    // With its label, Kueue would take each pod for a job of its own.
    if (is_legal_label(key, value) && !key.starts_with("kueue.x-k8s.io/")) labels[key] = value;
  }
  labels.update({{"app.kubernetes.io/managed-by", "covey"}, {kJobLabel, job.terms.id}});
  Json metadata{{"name", name}, {"labels", std::move(labels)}};
  if (!job.terms.owner.empty()) metadata["ownerReferences"].push_back(Json::parse(job.terms.owner));
  return {{"apiVersion", api_version}, {"kind", kind}, {"metadata", std::move(metadata)}};
}

int number_in_label(const Json& pod, const char* label) {
  return static_cast<int>(parse_integer(text_in(pod, {"metadata", "labels", label})).value_or(0));
}

Json service_of(const PodJob& job) {
  Json service = object_heading(job, "v1", "Service", job.terms.service);
  service["spec"] = {{"clusterIP", "None"},
                     {"publishNotReadyAddresses", true},
                     {"selector", {{kJobLabel, job.terms.id}}}};
  return service;
}

Json config_map_of(const PodJob& job, const PlannedFiles& files) {
  Json map = object_heading(job, "v1", "ConfigMap", job.terms.base);
  map["immutable"] = true;
  for (size_t index = 0; const auto& [path, file] : files)
    map["data"][file_key(index++)] = file.content;
  return map;
}

PodGroup pod_group_of(const PodJob& job) {
  PodGroup group{job.options.gang, job.terms.base, 0, job.options.queue};
  for (const Role& role : job.gang.job.roles) {
    const bool may_shrink =
        &role == job.gang.job.elastic_role() && group.scheduler != GangScheduler::kKueue;
    if (role.depends_on.empty())
      group.min_members += may_shrink ? role.elastic.value().min : role.replicas;
    if (group.priority_class.empty())
      group.priority_class = text_in(node_to_json(role.pod), {"spec", "priorityClassName"});
  }
  if (group.scheduler != GangScheduler::kKueue)
    group.min_members = std::min(group.min_members, job.options.min_available.value_or(kUnlimited));
  return group;
}

PodManifest pod_of(const PodJob& job, const PodSite& site, const Planner& planner,
                   const ReplicaRun& run, int round, Attendance attendance) {
  return SupervisedPod(job, site, planner, run).build(round, attendance);
}

}  // namespace covey
