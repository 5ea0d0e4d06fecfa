#pragma once

// What a job needs of this machine, checked before anything starts.

#include <map>
#include <optional>
#include <string>

#include "frameworks/gang.h"

namespace covey {

// What the user says about running a job here, apart from the job itself.
struct LocalOptions {
  std::map<std::string, std::string> volumes;  // Directories, by the name of a volume or claim.
  std::optional<std::string> engine;           // Runs the images, under --container.
  std::string workdir;                         // From --workdir.
};

struct MachineShare {
  std::optional<Strings> gpus;  // Dealt out to the replicas in order. Absent: not Covey's business.
  std::map<std::pair<EnvSource, std::string>, std::string> secrets;
  bool has_views = false;  // Replicas get mounts and host names of their own.
};

// Removes every GPU request, for `--no-gpu`.
void drop_gpus(Job& job);

// What stands in the way of a run is reported with `obstacles`: an error for `run`, a warning for
// `plan`, which then goes on with GPUs that it makes up.
MachineShare survey_machine(const Gang& gang, const LocalOptions& options, Severity obstacles,
                            Diagnostics& diagnostics);

// Reports users' plugins that are not on PATH.
void check_external_plugins(const Gang& gang, Diagnostics& diagnostics);

std::optional<std::string> find_external_plugin(const std::string& name);

}  // namespace covey
