#pragma once

// Running Slurm's commands.

#include <optional>
#include <string>

#include "base/error.h"
#include "base/json_fwd.h"
#include "targets/slurm/replies.h"

namespace covey {

class SlurmError : public Error {
 public:
  explicit SlurmError(const std::string& complaint) : Error(complaint, kExitUnavailable) {}

  bool may_pass() const { return is_passing_trouble(what()); }
};

// Which commands, for which cluster. It is stored with a job, since a later process may have been
// started with other settings. Methods throw SlurmError.
struct SlurmClient {
  std::string path;
  std::string conf;
  std::string conf_server;

  static SlurmClient of_this_process();

  // This process's, without what would change a command's output or tie it to a surrounding job.
  Strings environment() const;

  // Returns what it printed.
  std::string run(const Strings& argv, std::string_view input = {},
                  const std::string& workdir = {}) const;
  std::string run_with(Strings variables, const Strings& argv, std::string_view input,
                       const std::string& workdir) const;

  Allocation allocation(const std::string& job) const;
  std::vector<NodeOffer> offers() const;
  // The site's defaults, as parse_cpus_per_gpu() gives them.
  std::map<std::string, int> cpus_per_gpu() const;
  std::string cluster_name() const;
};

// Lowers the nodes' CPUs to those that may be used, for the job that this process is in. scontrol
// lists every thread of its cores, also where it may run only one on each.
void keep_usable_cpus(Allocation& allocation);

// The Slurm job that this process is in, if Covey may take its nodes. That is not so for a process
// of another of Covey's jobs, or for one of several tasks.
std::optional<std::string> surrounding_allocation();

void to_json(Json& json, const SlurmClient& value);
void from_json(const Json& json, SlurmClient& value);

}  // namespace covey
