#pragma once

// Which node  each replica runs on.

#include <set>
#include <vector>
#include "job/spec/job.h"

namespace covey {

// A job's share of a node.
struct NodeShare {
  std::string name;
  size_t component = 0;  // For the target's own use.
  int cpus = 0;
  int gpus = 0;
  std::vector<size_t> roles;  // Those that may be on it. Empty: all.
  int idle_threads =
      0;  // Of its cores, beyond `cpus`. They are the job's, and not meant to be used.
};

int cpus_per_replica(const Role& role);

struct NodePlace {
  size_t node = 0;
  int first_cpu = 0;  // Counted within the job's share of the node, as is the next.
  int first_gpu = 0;
};
// By role and replica.
using NodePlacement = std::vector<std::vector<NodePlace>>;

// Spreads the replicas evenly, with a role's neighbours together. CPUs may be shared, and GPUs
// never are: with too few, this throws Error.
NodePlacement place_replicas(const Job& job, const std::vector<NodeShare>& nodes,

                             const std::set<size_t>& barred = {});

// Whether they all find a place, with no CPU shared.
bool has_places_for(const Job& job, const std::vector<NodeShare>& nodes,
                    const std::set<size_t>& barred);

}  // namespace covey
