#include "targets/kubernetes/leftovers.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "os/file.h"
#include "remote/parcels.h"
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
    note_leftovers(dir, footprint);
    return format("its pods may still be there, until `covey cancel` reaches the cluster: {}",
                  error.what());
  }
}

Strings collect_output(const Footprint& footprint) {
  const Dial dial = dial_through_api(
      footprint.cluster(), {footprint.pods + "/" + footprint.supervisor, "covey"}, kUsualGatePort);
  return fetch_tree(dial, kSupervisorOutput, footprint.collected);
}

void clear_leftovers(const JobDir& dir, LeftOutput output) {
  if (!exists(path_of_note(dir, kLeftoversNote))) return;
  const auto footprint =
      Json::parse(read_own_note(dir, kLeftoversNote).value_or("{}")).get<Footprint>();
  KubeApi api(footprint.cluster(), std::chrono::seconds(5));
  if (output == LeftOutput::kCollect && !footprint.collected.empty() &&
      !footprint.supervisor.empty() &&
      !api.find(footprint.pods + "/" + footprint.supervisor).is_null()) {
    collect_output(footprint);
  }
  footprint.clear(api, true);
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
