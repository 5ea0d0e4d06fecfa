#include "targets/local/stage.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "os/file.h"
#include "spec/objects.h"

namespace covey {
namespace {

bool is_within(const std::string& path, const std::string& directory) {
  return (path + "/").starts_with(directory + "/");
}

std::string tidy(const std::string& path) { return Job{.directory = "/"}.absolute(path); }

std::string materialise(const LocalJob& job, Site& site, const std::string& replica,
                        const Volume& volume) {
  if (auto directory = directory_for(volume, job.gang.job, job.options)) {
    if (volume.may_create) make_directories(*directory);
    return *directory;
  }
  std::string directory = volume.kind == Volume::Kind::kStorage
                              ? format("{}/volumes/{}", job.output, dns_label(volume.storage.claim))
                              : format("{}/{}/{}", site.scratch(), replica, dns_label(volume.name));
  make_directories(directory);
  for (const auto& [name, content] : volume.files) {
    make_directories(parent_of(directory + "/" + name));
    write_file(directory + "/" + name, content, static_cast<mode_t>(volume.file_mode));
  }
  return directory;
}

}  // namespace

std::optional<std::string> directory_for(const Volume& volume, const Job& job,
                                         const LocalOptions& options) {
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

std::string hosts_file(const LocalJob& job, const Site& site) {
  const Job& spec = job.gang.job;
  const std::string domain = dns_label(spec.cluster_namespace());
  std::string text = "127.0.0.1 localhost\n";
  for (const Role& role : spec.roles) {
    for (int replica = 0; replica < role.replicas; ++replica) {
      const std::string name = spec.hostname_of(role, replica);
      if (name.empty()) break;
      const std::string base = replace_all(name, "." + domain + ".svc", "");
      // Every form that a cluster's DNS would answer to.
      text +=
          format("{0} {1} {2} {3} {2}.{4} {2}.{4}.svc {2}.{4}.svc.cluster.local \n",
                 site.address(role, replica), name.substr(0, name.find('.')), base, name, domain);
    }
    for (const auto& [address, name] : role.setup.host_aliases) {
      if (only_alphanumeric_or(address + name, ".:-_")) text += format("{} {}\n", address, name);
    }
  }
  return text + try_read_file("/etc/hosts").value_or("");
}

View stage_replica(const LocalJob& job, Site& site, const Role& role, int replica,
                   const ReplicaPlan& plan) {
  const Job& spec = job.gang.job;
  const std::string name = spec.hostname_of(role, replica);
  View view{name.substr(0, name.find('.')), site.facts().files};
  Strings covering;
  for (const Volume& volume : plan.volumes) {
    // The machine's own is memory already, and replicas may need to share it.
    if (volume.kind == Volume::Kind::kScratch && tidy(volume.mount_path) == "/dev/shm") continue;
    std::string source = materialise(job, site, format("{}-{}", role.name, replica), volume);
    if (contains("/" + volume.sub_path + "/", "/../"))
      throw Error("a subPath leads out of its volume");
    if (!volume.sub_path.empty()) source += "/" + volume.sub_path;
    if (!volume.sub_path.empty() && !exists(source)) make_directories(source);
    view.mounts.push_back({source, tidy(volume.mount_path), volume.read_only});
    if (volume.kind == Volume::Kind::kScratch) covering.push_back(view.mounts.back().target);
  }
  if (spec.code && !spec.code->mount_path.empty())
    view.mounts.push_back({job.checkout, tidy(spec.code->mount_path)});
  view.mounts.push_back({site.facts().files + "/etc/hosts", "/etc/hosts", true});
  if (job.options.engine) return view;

  const auto is_provided = [&](const std::string& path) {
    return std::ranges::any_of(view.mounts, [&](const Mount& mount) {
      return is_within(path, mount.target) || is_within(mount.target, path);
    });
  };
  for (const ProcessPlan& process : plan.processes) {
    if (process.working_dir.empty()) continue;
    // The code would be there in the image. Here it is in the workdir.
    const std::string directory = tidy(process.working_dir);
    const auto holder = std::ranges::find_if(
        view.mounts, [&](const Mount& mount) { return is_within(directory, mount.target); });
    if (holder != view.mounts.end() && !holder->read_only) {
      make_directories(holder->source + directory.substr(holder->target.size()));
    } else if (!is_provided(directory) &&
               (!is_directory(directory) || !job.options.workdir.empty())) {
      if (directory != "/") view.mounts.push_back({process.workdir, directory});
    }
  }
  // An emptyDir at /tmp, say, must not hide the job's own directories.
  for (const std::string& own : {site.facts().files, job.output, spec.workdir_of(role)}) {
    const auto hides = [&](const std::string& target) {
      return own != target && is_within(own, target);
    };
    if (std::ranges::any_of(covering, hides)) view.mounts.push_back({own, own});
  }
  return view;
}

std::string start_directory(const LocalJob& job, const ProcessPlan& process) {
  if (process.working_dir.empty()) return process.workdir;
  const std::string directory = tidy(process.working_dir);
  return job.share.has_views || is_directory(directory) ? directory : process.workdir;
}

}  // namespace covey
