#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "job/spec/job.h"
#include "job/spec/process_kind.h"
#include "job/spec/world_plan.h"

namespace covey {

struct Setting {
  std::string name;
  std::string value;   // For a secret, where to find it.
  std::string set_by;  // A plugin's name, "covey" or "spec".
  EnvSource source = EnvSource::kText;
  bool overrides_spec = false;
};

// How a process waits for one on another machine. The addresses are HOST:PORT.
struct Handoff {
  std::string awaits;  // It starts, and so do those after it, once this takes connections.
  // Once it listens on `port`, or has ended, its agent takes connections at `signals_at`.
  int port = 0;
  std::string signals_at;
};

struct ProcessPlan {
  std::string name;  // Its index in the replica, or a helper's name.
  ProcessKind kind = ProcessKind::kMain;
  int index = 0;
  std::optional<int> rank;
  Command command;
  std::string workdir;
  std::vector<Setting> env;  // On top of what it inherits.
  std::string image;
  std::string working_dir;  // Inside the replica. Where it is given, it stands in for `workdir`.
  Strings entry_arguments;  // For the image's entry point, if there is no command.
  Handoff handoff;
};

struct ReplicaPlan {
  std::string host;
  std::vector<ProcessPlan> processes;  // In the order in which they start.
  std::vector<Volume> volumes;
  bool takes_commands = false;
  std::optional<WorldPlan> world;  // If its processes are held to one.
  std::optional<int> ready_port;   // If a role waits for it to be ready. 0: any port.
};

struct PlannedFile {
  std::string content;
  bool executable = false;
};
// By path within Site::Facts::files.
using PlannedFiles = std::map<std::string, PlannedFile>;

}  // namespace covey
