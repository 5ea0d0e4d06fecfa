#include "targets/kubernetes/run/leftovers.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "runtime/store/workdir.h"
#include "system/os/file.h"
#include "targets/kubernetes/pods/pod_site.h"
#include "targets/kubernetes/run/pod_order.h"
#include "targets/kubernetes/run/reach.h"

namespace covey {
namespace {

constexpr const char* kLeftoversNote = "leftovers.json";

std::string path_of_note(const JobDir& dir, const std::string& name) {
  return parent_of(dir.deputy()) + "/" + name;
}

}  // namespace

void note_leftovers(const JobDir& dir, const ClusterObjects& on_cluster) {
  forget_pod_order(dir);
  // Renaming works on a full disk too.
  const std::string path = path_of_note(dir, kLeftoversNote);
  rename(dir.deputy().c_str(), path.c_str());
  try {
    write_file(path, dump(on_cluster));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the deputy's note says nearly as much.
  }
}

Troubles clear_or_note(const JobDir& dir, ClusterObjects on_cluster, bool at_once) {
  forget_pod_order(dir);
  try {
    if (on_cluster.objects.empty()) return {};
    KubeApi api(on_cluster.cluster(), std::chrono::seconds(15));
    on_cluster.clear(api, at_once);
    return {};
  } catch (const Error& error) {
    on_cluster.collected.clear();
    on_cluster.workdir.clear();
    note_leftovers(dir, on_cluster);
    return {{format("its pods may still be there, until `covey cancel` reaches the cluster: {}",
                    error.what())}};
  }
}

std::optional<ClusterObjects> leftovers_of(const JobDir& dir) {
  if (!exists(path_of_note(dir, kLeftoversNote))) return std::nullopt;
  return Json::parse(read_own_note(dir, kLeftoversNote).value_or("{}")).get<ClusterObjects>();
}

Dial dial_supervisor(const ClusterObjects& on_cluster) {
  return [on_cluster, cluster = on_cluster.cluster()] {
    KubeApi api(cluster, {});
    const std::string pod = on_cluster.find_supervisor(api);
    if (pod.empty()) throw Error("its supervisor's pod is gone");
    return dial_through_api(cluster, {on_cluster.pods + "/" + pod, "covey"}, kUsualGatePort)();
  };
}

FileExchange files_at_home(const JobDir& dir, const ClusterObjects& on_cluster,
                           const FarDirectory& output, const FarDirectory& workdir) {
  FileExchange files;
  if (!on_cluster.workdir.empty()) {
    // Pods may have been given only a part of `code/`.
    const std::string part =
        on_cluster.workdir.substr(std::min(dir.code().size() + 1, on_cluster.workdir.size()));
    files.add(workdir, on_cluster.workdir, [dir, part] { return results_of(dir).part(part); });
  }
  if (!on_cluster.collected.empty()) files.add(output, on_cluster.collected);
  return files;
}

FileExchange files_of_supervisor(const JobDir& dir, const ClusterObjects& on_cluster) {
  return files_at_home(dir, on_cluster, {kSupervisorOutput}, {kSupervisorWorkdir});
}

void clear_cluster_leftovers(const JobDir& dir, LeftOutput output) {
  const std::optional<ClusterObjects> on_cluster = leftovers_of(dir);
  if (!on_cluster) return;
  KubeApi api(on_cluster->cluster(), std::chrono::seconds(5));
  if (output == LeftOutput::kCollect && on_cluster->has_files() &&
      !on_cluster->find_supervisor(api).empty()) {
    files_of_supervisor(dir, *on_cluster).collect(dial_supervisor(*on_cluster), {}, Writers::kGone);
  }
  on_cluster->clear(api, true);
  unlink(path_of_note(dir, kLeftoversNote).c_str());
}

std::optional<std::string> read_own_note(const JobDir& dir, const std::string& name) {
  struct stat folder{};
  if (stat(parent_of(dir.deputy()).c_str(), &folder) == 0 && folder.st_uid != geteuid()) {
    throw Error(format("that takes the job's own credentials; run this as user {}", folder.st_uid),
                kExitUnavailable);
  }
  return try_read_file(path_of_note(dir, name));
}

}  // namespace covey
