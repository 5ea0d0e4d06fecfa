#pragma once

// What a job needs of this machine, checked before anything starts.

#include <map>
#include <optional>
#include <string>

#include "frameworks/gang.h"

namespace covey {

struct MachineShare {
  std::optional<Strings> gpus;  // Dealt out to the replicas in order. Absent: not Covey's business.
  std::map<std::pair<EnvSource, std::string>, std::string> secrets;
};

// Removes every GPU request, for `--no-gpu`.
void drop_gpus(Job& job);

// What stands in the way of a run is reported with `obstacles`: an error for `run`, a warning for
// `plan`, which then goes on with GPUs that it makes up.
MachineShare survey_machine(const Gang& gang, Severity obstacles, Diagnostics& diagnostics);

// Reports users' plugins that are not on PATH.
void check_external_plugins(const Gang& gang, Diagnostics& diagnostics);

std::optional<std::string> find_external_plugin(const std::string& name);

}  // namespace covey
