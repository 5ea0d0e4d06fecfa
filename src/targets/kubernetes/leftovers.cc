#include "targets/kubernetes/leftovers.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "os/file.h"
#include "store/workdir.h"
#include "targets/kubernetes/pod_site.h"
#include "targets/kubernetes/reach.h"

namespace covey {
namespace {

constexpr const char* kLeftoversNote = "leftovers.json";

std::string path_of_note(const JobDir& dir, const std::string& name) {
  return parent_of(dir.deputy()) + "/" + name;
}

}  // namespace

void note_leftovers(const JobDir& dir, const Footprint& footprint) {
  // Renaming works on a full disk too.
  const std::string path = path_of_note(dir, kLeftoversNote);
  rename(dir.deputy().c_str(), path.c_str());
  try {
    write_file(path, dump(footprint));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the deputy's note says nearly as much.
  }
}

std::string clear_or_note(const JobDir& dir, Footprint footprint, bool at_once) {
  try {
    if (footprint.objects.empty()) return {};
    KubeApi api(footprint.cluster(), std::chrono::seconds(15));
    footprint.clear(api, at_once);
    return {};
  } catch (const Error& error) {
    footprint.collected.clear();
    footprint.workdir.clear();
    note_leftovers(dir, footprint);
    return format("its pods may still be there, until `covey cancel` reaches the cluster: {}",
                  error.what());
  }
}

std::optional<Footprint> leftovers_of(const JobDir& dir) {
  if (!exists(path_of_note(dir, kLeftoversNote))) return std::nullopt;
  return Json::parse(read_own_note(dir, kLeftoversNote).value_or("{}")).get<Footprint>();
}

Dial dial_supervisor(const Footprint& footprint) {
  return dial_through_api(footprint.cluster(),
                          {footprint.pods + "/" + footprint.supervisor, "covey"}, kUsualGatePort);
}

PodFiles files_at_home(const JobDir& dir, const Footprint& footprint, const FarDirectory& output,
                       const FarDirectory& workdir) {
  PodFiles files;
  if (!footprint.workdir.empty()) {
    // Pods may have been given only a part of `code/`.
    const std::string part =
        footprint.workdir.substr(std::min(dir.code().size() + 1, footprint.workdir.size()));
    files.add(workdir, footprint.workdir, [dir, part] { return results_of(dir).part(part); });
  }
  if (!footprint.collected.empty()) files.add(output, footprint.collected);
  return files;
}

PodFiles files_of_supervisor(const JobDir& dir, const Footprint& footprint) {
  return files_at_home(dir, footprint, {kSupervisorOutput}, {kSupervisorWorkdir});
}

void clear_leftovers(const JobDir& dir, LeftOutput output) {
  const std::optional<Footprint> footprint = leftovers_of(dir);
  if (!footprint) return;
  KubeApi api(footprint->cluster(), std::chrono::seconds(5));
  if (output == LeftOutput::kCollect && footprint->has_files() &&
      !api.find(footprint->pods + "/" + footprint->supervisor).is_null()) {
    files_of_supervisor(dir, *footprint).collect(dial_supervisor(*footprint), {}, Writers::kGone);
  }
  footprint->clear(api, true);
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
