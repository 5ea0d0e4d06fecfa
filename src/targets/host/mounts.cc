#include "targets/host/mounts.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "job/spec/objects.h"
#include "job/spec/pod_names.h"
#include "system/os/file.h"
#include "system/os/mount_point.h"

namespace covey {
namespace {

std::string tidy(const std::string& path) { return Job{.directory = "/"}.absolute(path); }

// Scripts save where they start, so such a volume has results in it, whatever its kind.
bool holds_working_directory(const Volume& volume, const ReplicaPlan& plan) {
  const std::string target = tidy(volume.mount_path);
  return std::ranges::any_of(plan.processes, [&](const ProcessPlan& process) {
    if (process.kind == ProcessKind::kInit || process.kind == ProcessKind::kSidecar) return false;
    return process.working_dir.empty() ? tidy(process.workdir) == target
                                       : lies_within(tidy(process.working_dir), target);
  });
}

std::string materialise(const HostJob& job, Site& site, const std::string& replica,
                        const Volume& volume, const ReplicaPlan& plan) {
  if (auto directory = directory_for(volume, job.gang.job, job.options)) {
    if (volume.may_create) make_directories(*directory);
    return *directory;
  }
  std::string directory;
  if (volume.kind == Volume::Kind::kStorage) {
    directory = format("{}/volumes/{}", job.output, dns_label(volume.storage.claim));
  } else if (volume.kind == Volume::Kind::kScratch && holds_working_directory(volume, plan)) {
    const std::string attempt = std::filesystem::path(site.facts().files).filename();
    directory = format("{}/volumes/{}/{}-{}-{}", job.output, dns_label(volume.name), job.id,
                       attempt, replica);
  } else {
    directory = format("{}/{}/{}", site.scratch(), replica, dns_label(volume.name));
  }
  make_directories(directory);
  for (const auto& [name, content] : volume.files) {
    make_directories(parent_of(directory + "/" + name));
    write_file(directory + "/" + name, content, static_cast<mode_t>(volume.file_mode));
  }
  return directory;
}

void provide_working_directory(const HostJob& job, const ProcessPlan& process,
                               std::vector<Mount>& mounts) {
  const std::string directory = tidy(process.working_dir);
  const Mount* holder = nullptr;
  for (const Mount& mount : mounts) {
    if (lies_within(directory, mount.target) &&
        (holder == nullptr || mount.target.size() > holder->target.size()))
      holder = &mount;
  }
  if (holder != nullptr) {
    if (!holder->read_only)
      make_directories(holder->source + directory.substr(holder->target.size()));
    return;
  }
  // The code would be there in the image. Without that, it is in the workdir.
  const bool is_hosts = is_directory(directory) && !is_made_mount_point(directory);
  if (job.options.on_nodes != OnNodes::kImages && directory != "/" &&
      (!is_hosts || !job.options.workdir.empty()))
    mounts.push_back({process.workdir, directory});
}

}  // namespace

std::optional<std::string> directory_for(const Volume& volume, const Job& job,
                                         const RunOptions& options) {
  for (const std::string& name : {volume.storage.claim, volume.name}) {
    if (const auto given = options.volumes.find(name); given != options.volumes.end())
      return given->second;
  }
  return volume.storage.path.empty() ? std::nullopt
                                     : std::optional(job.absolute(volume.storage.path));
}

bool is_new_claim(const Volume& volume, const Job& job) {
  return !volume.storage.claim.empty() &&
         find_object(job, "PersistentVolumeClaim", volume.storage.claim) != nullptr;
}

std::string hosts_file(const HostJob& job, const Site& site) {
  const Job& spec = job.gang.job;
  const std::string domain = dns_label(spec.cluster_namespace());
  std::string text = "127.0.0.1 localhost\n";
  for (const Role& role : spec.roles) {
    for (int replica = 0; replica < role.replicas; ++replica) {
      const std::string name = spec.hostname_of(role, replica);
      if (name.empty()) break;
      const std::string base = replace_all(name, "." + domain + ".svc", "");
      // Every form that a cluster's DNS would answer to.
      const auto in_full = [&](const std::string& known) {
        return format("{0}.{1} {0}.{1}.svc {0}.{1}.svc.cluster.local ", known, domain);
      };
      text += format("{} {} {} {} {}", site.address(role, replica), name.substr(0, name.find('.')),
                     base, name, in_full(base));
      for (const std::string& service : services_before(spec, role, replica))
        text += service + " " + in_full(service);
      text += "\n";
    }
    for (const auto& [address, name] : role.setup.host_aliases) {
      if (only_alphanumeric_or(address + name, ".:-_")) text += format("{} {}\n", address, name);
    }
  }
  return text + try_read_file("/etc/hosts").value_or("");
}

View mounts_of_replica(const HostJob& job, Site& site, const Role& role, int replica,
                       const ReplicaPlan& plan) {
  const Job& spec = job.gang.job;
  const std::string name = spec.hostname_of(role, replica);
  View view{name.substr(0, name.find('.')), site.facts().files};
  Strings temporary;
  for (const Volume& volume : plan.volumes) {
    // The machine's own is memory already, and replicas may need to share it.
    if (volume.kind == Volume::Kind::kScratch && tidy(volume.mount_path) == "/dev/shm") continue;
    std::string source = materialise(job, site, format("{}-{}", role.name, replica), volume, plan);
    if (contains("/" + volume.sub_path + "/", "/../"))
      throw Error("a subPath leads out of its volume");
    if (!volume.sub_path.empty()) source += "/" + volume.sub_path;
    if (!volume.sub_path.empty() && !exists(source)) make_directories(source);
    view.mounts.push_back({source, tidy(volume.mount_path), volume.read_only});
    if (volume.kind == Volume::Kind::kScratch) temporary.push_back(view.mounts.back().target);
  }
  if (spec.code && !spec.code->mount_path.empty())
    view.mounts.push_back({job.checkout, tidy(spec.code->mount_path)});
  view.mounts.push_back({site.facts().files + "/etc/hosts", "/etc/hosts", true});
  if (job.options.engine) return view;

  for (const ProcessPlan& process : plan.processes) {
    if (!process.working_dir.empty()) provide_working_directory(job, process, view.mounts);
  }
  // An emptyDir at /tmp, say, must not hide the job's own directories.
  Strings targets;
  for (const Mount& mount : view.mounts) targets.push_back(mount.target);
  const auto keep_in_sight = [&](const std::string& own, const Strings& covering) {
    const auto hides = [&](const std::string& target) {
      return own != target && lies_within(own, target);
    };
    if (std::ranges::any_of(covering, hides)) view.mounts.push_back({own, own});
  };
  keep_in_sight(site.facts().files, targets);
  keep_in_sight(job.output, targets);
  keep_in_sight(spec.workdir_of(role), temporary);
  return view;
}

std::string start_directory(const HostJob& job, const ProcessPlan& process) {
  if (process.working_dir.empty()) return process.workdir;
  const std::string directory = tidy(process.working_dir);
  return job.share.has_views || is_directory(directory) ? directory : process.workdir;
}

}  // namespace covey
