#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "job/spec/job.h"

namespace covey {

class Plugin;

// Where a training role stands in the world. A slot is one of a replica's `processes`, whether
// Covey starts it or a launcher does.
struct Standing {
  int first_rank = 0;  // Counts what Covey starts: under `launch: perReplica`, one per replica.
  int first_slot = 0;
  int first_node = 0;
};

enum class GpuHabit : uint8_t { kUnknown, kTakesLocalRanks, kTakesAll };

// A job with its plugins chosen and every default of its framework filled in.
struct Gang {
  struct NamedPlugin {
    std::string name;
    std::shared_ptr<Plugin> plugin;
    bool external = false;
  };

  Job job;
  std::vector<NamedPlugin> plugins;
  Strings training_roles;                          // In rank order.
  std::vector<std::optional<Standing>> standings;  // By role.
  int world_size = 0;                              // In slots.
  int rank_count = 0;
  int node_count = 0;
  GpuHabit gpu_habit = GpuHabit::kUnknown;

  // As for a Plugin.
  bool launches_remotely() const;

  const std::optional<Standing>& standing_of(const Role& role) const;
  std::vector<const Role*> trainers() const;
  // The world's size, also where a launcher of the user's starts the ranks.
  int slots() const;

  // True if the role has replicas, and only its image's entry point says what they run.
  bool lacks_command(const Role& role) const;
};

// How many processes Covey itself starts in each replica of the role.
int launched_per_replica(const Role& role);

// Changes the replicas of the elastic role, and with them the ranks.
void resize(Gang& gang, int replicas);

// Whatever is wrong with the job's framework, plugins or roles is reported.
Gang assemble(Job job, Diagnostics& diagnostics);

}  // namespace covey
