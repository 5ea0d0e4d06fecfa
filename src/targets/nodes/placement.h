#pragma once

// Which node of an allocation each replica runs on.

#include <set>
#include <vector>

#include "targets/slurm/request.h"

namespace covey {

struct NodePlace {
  size_t node = 0;
  int first_cpu = 0;  // Counted within the job's share of the node, as is the next.
  int first_gpu = 0;
};
// By role and replica.
using NodePlacement = std::vector<std::vector<NodePlace>>;

// Spreads the replicas evenly, with a role's neighbours together. CPUs may be shared, and GPUs
// never are: with too few, this throws Error. Roles keep to their `components`, if any are given.
NodePlacement place_replicas(const Job& job, const std::vector<NodeShare>& nodes,
                             const std::vector<Component>& components,
                             const std::set<size_t>& barred = {});

// Whether they all find a place, with no CPU shared.
bool has_places_for(const Job& job, const std::vector<NodeShare>& nodes,
                    const std::vector<Component>& components, const std::set<size_t>& barred);

}  // namespace covey
