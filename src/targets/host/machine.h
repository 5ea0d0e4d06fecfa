#pragma once

// What a job needs of this machine, checked before anything starts.

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "job/frameworks/gang.h"
#include "system/os/control_group.h"
#include "targets/host/gpus.h"

namespace covey {

// What a server gives a job, which then takes nothing else from the machine.
struct Allotment {
  std::optional<Strings> gpus;                      // Absent if the server has none.
  std::map<std::string, std::string> secret_files;  // By the path as the spec has it.
};

// Whether the job is for the nodes of a cluster that see this machine's files, and how they run it.
enum class OnNodes : uint8_t { kNo, kBare, kImages };

// What the user says about running a job here, apart from the job itself.
struct RunOptions {
  std::map<std::string, std::string> volumes;  // Directories, by the name of a volume or claim.
  std::optional<std::string> engine;           // Runs the images, under --container.
  std::string workdir;                         // From --workdir.
  std::optional<std::string> entry_point;      // From --command.
  bool hides_gpus = false;                     // From --no-gpu.
  bool queued = false;                         // A server decides whether the job fits.
  std::optional<Allotment> allotment;
  OnNodes on_nodes = OnNodes::kNo;
};

using Secrets = std::map<std::pair<EnvSource, std::string>, std::string>;

// By role and index. A replica that has none runs without limits.
using ReplicaGroups = std::map<std::pair<size_t, int>, ControlGroup>;

struct MachineShare {
  std::optional<Strings> gpus;  // Dealt out to the replicas in order. Absent: not Covey's business.
  int gpus_per_process = 0;     // For the training roles of a job that asks for none.
  std::shared_ptr<GpuClaims> claims = std::make_shared<GpuClaims>();
  Secrets secrets;
  std::optional<int> room;  // For replicas of the elastic role, where the GPUs set a limit.
  bool has_views = false;   // Replicas get mounts and host names of their own.
};

// Removes every GPU request, for `--no-gpu`.
void drop_gpus(Job& job);

// What stands in the way of a run is reported with `obstacles`: an error for `run`, a warning for
// `plan`, which then goes on with GPUs that it makes up.
MachineShare survey_machine(const Gang& gang, const RunOptions& options, Severity obstacles,
                            Diagnostics& diagnostics);

// The values of the job's secrets, as this process's user and environment have them.
Secrets read_secrets(const Job& job, Diagnostics& diagnostics,
                     const std::optional<Allotment>& allotment = {});

}  // namespace covey
