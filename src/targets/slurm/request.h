#pragma once

// What a job asks of Slurm. Each replica is one task.

#include <optional>
#include <string>
#include <vector>

#include "targets/slurm/options.h"
#include "targets/slurm/replies.h"

namespace covey {

// The roles whose replicas are alike. Several of these make a heterogeneous job.
struct Component {
  std::vector<size_t> roles;
  int tasks = 0;
  int cpus = 0;  // This and the next two are for each task.
  int64_t memory_mib = 0;
  int gpus = 0;
  std::string image;           // Under Pyxis.
  int nodes = 0;               // 0: Slurm's choice.
  int least_nodes = 0;         // Where Covey cannot tell how many nodes qualify.
  int least_tasks = 0;         // If the job is elastic and has no other component.
  bool has_open_cpus = false;  // It has GPUs and a role that states no CPUs, so `cpus` is a least.
  bool leaves_cpus = false;    // Then, whether Slurm gives that many without being asked.
};

struct SlurmRequest {
  std::vector<Component> components;
  std::optional<std::chrono::minutes> time_limit;
  std::chrono::seconds warning{};  // Before the limit.
  bool outlives_nodes = false;
};

// With a node for each replica, unless the options say otherwise.
SlurmRequest request_for_job(const Job& job, const SlurmOptions& options, Diagnostics& diagnostics);

// Leaves it to the site how many CPUs come with GPUs, unless that is too few for the processes.
// `defaults` is from parse_cpus_per_gpu().
void take_default_cpus(SlurmRequest& request, const SlurmOptions& options,
                       const std::vector<NodeOffer>& offers,
                       const std::map<std::string, int>& defaults);

// Reports what the partition could never run. Where it has too few nodes, replicas share them, and
// a `timeout` that it does not allow in one piece is served in several.
void fit_request(SlurmRequest& request, const Job& job, const SlurmOptions& options,
                 std::vector<NodeOffer> offers, Diagnostics& diagnostics);

}  // namespace covey
