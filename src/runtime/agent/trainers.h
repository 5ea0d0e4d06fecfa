#pragma once

// Which of the processes under a command are the ones that train, and what the others are to them.

#include <string_view>
#include <vector>

#include "runtime/agent/probes.h"
#include "system/os/process_tree.h"

namespace covey {

struct CommandProcesses {
  pid_t root = 0;
  std::vector<pid_t> trainers;
  // Above them, and apt to go on to their next line or to clean up: shells and make.
  std::vector<pid_t> shells;
  // These end by themselves once the trainers have, and may have output to pass on first.
  std::vector<pid_t> wrappers;
  // Each stands for trainers in another replica.
  std::vector<pid_t> stand_ins;
  std::vector<pid_t> all;
};

// `processes` are as descendants() gives them. Without `probes`, only names tell.
std::vector<CommandProcesses> sort_processes(const std::vector<pid_t>& roots,
                                             const std::vector<Descendant>& processes,
                                             const Probes* probes);

bool is_mpi_launcher(std::string_view name);

}  // namespace covey
