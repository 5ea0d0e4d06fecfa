#pragma once

// Which nodes a gang goes on.

#include <optional>
#include <vector>

#include "core/scheduler/scheduler.h"

namespace covey::scheduling {

// An amount for each node. A negative amount counts as none.
using Room = std::vector<Amount>;

// Replicas of one part that share a node.
struct Lot {
  int node = 0;
  int part = 0;
  int count = 0;
  Amount amount;  // Of all of them.
};
using Placement = std::vector<Lot>;

Amount total_of(const std::vector<Part>& parts);
Amount total_of(const Room& room);

// How many of the part's replicas fit in `room`.
int replicas_in(const Amount& room, const Part& part);

// Best fit: the largest replicas first, each on the fullest node that has room for it.
std::optional<Placement> place(const std::vector<Part>& parts, const Room& room);

void add_to(Room& room, const Placement& placement);
void take_from(Room& room, const Placement& placement);
bool fits_in(const Placement& placement, Room room);

// To and from a node for each replica. A node that is missing or unknown is read as the first.
std::vector<int> nodes_of(Placement placement);
Placement placement_on(const std::vector<int>& nodes, const std::vector<Part>& parts,
                       size_t node_count);

}  // namespace covey::scheduling
