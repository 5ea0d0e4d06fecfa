#include "targets/host/pod_survey.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "job/spec/field.h"
#include "job/spec/pod_names.h"
#include "system/os/file.h"
#include "system/os/view.h"
#include "targets/host/mounts.h"

namespace covey {
namespace {

std::vector<const Volume*> volumes_of(const Job& job) {
  std::vector<const Volume*> volumes;
  for (const Volume& volume : job.volumes) volumes.push_back(&volume);
  for (const Role& role : job.roles) {
    for (const Volume& volume : role.setup.volumes) {
      if (role.replicas > 0) volumes.push_back(&volume);
    }
  }
  return volumes;
}

void check_host_programs(const Gang& gang, OnNodes on_nodes, Severity obstacles,
                         Diagnostics& diagnostics) {
  const Job& job = gang.job;
  const bool is_here = on_nodes == OnNodes::kNo;
  std::set<std::string> images;
  for (const Role& role : job.roles) {
    if (!job.image_of(role).empty()) images.insert(quote(job.image_of(role)));
    // With no image either, that is an error already.
    if (gang.lacks_command(role) && (!job.image_of(role).empty() || !diagnostics.has_errors())) {
      diagnostics.add({obstacles, job.where_in(role),
                       "has no command, and leaves that to its image's entry point",
                       format("pass --command 'python train.py'{}",
                              is_here ? ", or --container to run the image" : "")});
    }
    for (const Companion& companion : role.setup.companions) {
      if (!companion.command.empty()) continue;
      diagnostics.warning(companion.place, "has no command, so it is left out",
                          is_here ? "--container runs its image" : "");
    }
  }
  if (images.empty() || on_nodes == OnNodes::kImages) return;
  diagnostics.note({}, format("commands run on {}, and image {} is not used; {} would use it",
                              is_here ? "this machine" : "the nodes", join(images, ", "),
                              is_here ? "--container" : "`container` in the target"));
}

void check_images(const Gang& gang, Severity obstacles, Diagnostics& diagnostics) {
  const Job& job = gang.job;
  for (const Role& role : job.roles) {
    const bool lacks = job.image_of(role).empty() ||
                       std::ranges::count(role.setup.companions, "", &Companion::image) > 0;
    if (lacks && role.replicas > 0)
      diagnostics.add({obstacles, job.where_in(role), "has no image for --container to run"});
  }
  if (gang.launches_remotely() && !gang.training_roles.empty() &&
      gang.trainers().front()->launch == Launch::kPerProcess) {
    diagnostics.add({obstacles, job.where("framework"),
                     "under --container, MPI needs a launcher role",
                     "add one whose command is `mpirun ...`"});
  }
}

void check_volumes(const Job& job, const RunOptions& options, Severity obstacles,
                   Diagnostics& diagnostics) {
  Strings names{job.output.claim};
  std::set<std::string> reported;
  for (const Volume* volume : volumes_of(job)) {
    const std::string& name = volume->storage.claim.empty() ? volume->name : volume->storage.claim;
    names.insert(names.end(), {volume->storage.claim, volume->name});
    const auto directory = directory_for(*volume, job, options);
    const bool needs_one = volume->kind == Volume::Kind::kForeign ||
                           (volume->kind == Volume::Kind::kStorage && !is_new_claim(*volume, job));
    if (directory ? exists(*directory) || volume->may_create : !needs_one) continue;
    if (!reported.insert(name + directory.value_or("")).second) continue;
    diagnostics.add(
        {obstacles, volume->place,
         directory ? format("there is no {} on this machine", quote(*directory))
                   : format("{} exists only on the cluster", quote(name)),
         name.empty() ? "" : format("pass --volume {}=DIR to put a directory in its place", name)});
  }
  std::erase(names, "");
  for (const auto& [name, directory] : options.volumes) {
    if (std::ranges::count(names, name) > 0) continue;
    diagnostics.error({{}, "--volume"}, "the job has no volume or claim " + quote(name),
                      suggest(name, names));
  }
}

std::string advice_without_views(const Gang& gang) {
  std::string advice = "addresses are given as 127.0.0.1";
  const auto has = [&](const char* plugin) {
    return std::ranges::count(gang.plugins, plugin, &Gang::NamedPlugin::name) > 0;
  };
  if (has("svc")) return advice + ", and host lists are in $COVEY_HOSTS_DIR";
  return has("mpi") ? advice + ", and the hostfile is $COVEY_HOSTFILE" : advice;
}

void check_idle_fields(const Job& job, Diagnostics& diagnostics) {
  for (const Role& role : job.roles) {
    const Field pod(role.pod, job.where_in(role, "pod").field, diagnostics);
    if (const Field deadline = pod["spec"]["activeDeadlineSeconds"])
      deadline.warning("a pod's own deadline has no effect on one machine", "pass --timeout");
    Diagnostics already_reported;
    for (const Field& container :
         Field(role.pod, pod.place().field, already_reported)["spec"]["containers"].items()) {
      for (const Field& hook : container["lifecycle"].entries())
        diagnostics.warning(hook.key_place(), "hooks are not run on one machine");
    }
  }
}

// Here a Service is only a name for its pods' addresses.
void check_service_ports(const Job& job, Diagnostics& diagnostics) {
  for (const Node& object : job.objects) {
    Diagnostics left_to_the_cluster;
    const Field spec = Field(object, "", left_to_the_cluster)["spec"];
    if (object.text_at("kind") != "Service" || spec["clusterIP"].node().text == "None") continue;
    for (const Field& port : spec["ports"].items()) {
      const Field target = port["targetPort"];
      if (!target || target.node().text == port["port"].node().text) continue;
      diagnostics.warning(target.place(), "away from Kubernetes, a Service forwards no port",
                          "connect to the port on which the pod listens");
    }
  }
}

bool check_views(const Gang& gang, Severity obstacles, Diagnostics& diagnostics) {
  const Job& job = gang.job;
  const auto volumes = volumes_of(job);
  const auto mounted = std::ranges::find_if(
      volumes, [](const Volume* volume) { return volume->mount_path != "/dev/shm"; });
  const bool mounts_code = job.code && !job.code->mount_path.empty();
  const bool wanted = mounted != volumes.end() || mounts_code || !job.hostname.empty() ||
                      std::ranges::any_of(job.roles, [](const Role& role) {
                        return !role.hostname.empty() || !role.setup.working_dir.empty();
                      });
  if (!wanted) return false;
  const auto reason = why_views_are_forbidden();
  if (!reason) return true;
  const std::string message =
      format("mount namespaces are forbidden on this machine ({})", *reason);
  if (mounted != volumes.end() || mounts_code) {
    diagnostics.add({obstacles, mounts_code ? job.where("code") : (*mounted)->place,
                     "cannot be mounted: " + message,
                     "allow unprivileged user namespaces, or pass --container"});
  } else {
    diagnostics.warning({}, message + ", so there are no pod host names, /etc/volcano or /etc/mpi",
                        advice_without_views(gang));
  }
  return false;
}

}  // namespace

void survey_pods(const Gang& gang, const RunOptions& options, Severity obstacles,
                 MachineShare& share, Diagnostics& diagnostics) {
  check_volumes(gang.job, options, obstacles, diagnostics);
  check_idle_fields(gang.job, diagnostics);
  check_service_ports(gang.job, diagnostics);
  if (options.engine) {
    check_images(gang, obstacles, diagnostics);
  } else {
    check_host_programs(gang, options.on_nodes, obstacles, diagnostics);
    share.has_views =
        options.on_nodes != OnNodes::kImages && check_views(gang, obstacles, diagnostics);
    if (const auto host = share.has_views ? std::nullopt : spelled_host_name(gang.job)) {
      diagnostics.add(
          {obstacles, gang.job.where(""),
           format("its pods look for {}, and here they cannot be given host names", quote(*host)),
           options.on_nodes == OnNodes::kImages
               ? "run it without `container` in the target"
               : "allow unprivileged user namespaces, or pass --container"});
    }
  }
}

}  // namespace covey
