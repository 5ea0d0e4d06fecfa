#include "targets/nodes/placement.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/error.h"
#include "base/format.h"

namespace covey {
namespace {

struct NodeLoad {
  int replicas = 0;
  int cpus = 0;
  int gpus = 0;
};

[[noreturn]] void throw_no_room(const Role& role, int replica,
                                const std::vector<NodeShare>& nodes) {
  int gpus = 0;
  for (const NodeShare& node : nodes) gpus += node.gpus;
  throw Error(
      format("no node has {} left for {}-{}: the allocation has {} on {}; ask for more, or "
             "pass --no-gpu",
             counted(role.resources.gpus, "GPU"), role.name, replica, gpus,
             counted(std::ssize(nodes), "node")));
}

}  // namespace

int cpus_per_replica(const Role& role) {
  const int64_t millis = role.resources.cpu_millis;
  return millis > 0 ? static_cast<int>((millis + 999) / 1000) : role.process_count();
}

NodePlacement place_replicas(const Job& job, const std::vector<NodeShare>& nodes,

                             const std::set<size_t>& barred) {
  std::vector<size_t> turns(job.roles.size());
  std::iota(turns.begin(), turns.end(), 0);
  std::ranges::stable_sort(turns, std::greater{},
                           [&](size_t role) { return job.roles[role].resources.gpus; });
  std::vector<NodeLoad> loads(nodes.size());
  NodePlacement places(job.roles.size());
  for (const size_t index : turns) {
    const Role& role = job.roles[index];
    const int cpus = cpus_per_replica(role);
    const auto admits = [&](size_t node) {
      return !barred.contains(node) && loads[node].gpus + role.resources.gpus <= nodes[node].gpus &&
             (nodes[node].roles.empty() || std::ranges::count(nodes[node].roles, index) > 0);
    };
    const auto crowding = [&](size_t node) {
      return std::tuple(loads[node].cpus + cpus > nodes[node].cpus, loads[node].replicas);
    };
    for (int replica = 0; replica < role.replicas; ++replica) {
      std::optional<size_t> best;
      for (size_t node = 0; node < nodes.size(); ++node) {
        if (admits(node) && (!best || crowding(node) < crowding(*best))) best = node;
      }
      if (!best) throw_no_room(role, replica, nodes);
      NodeLoad& load = loads[*best];
      places[index].push_back({*best, load.cpus, load.gpus});
      load = {load.replicas + 1, load.cpus + cpus, load.gpus + role.resources.gpus};
    }
    std::ranges::stable_sort(places[index], {}, &NodePlace::node);
  }
  return places;
}

bool has_places_for(const Job& job, const std::vector<NodeShare>& nodes,
                    const std::set<size_t>& barred) {
  try {
    const NodePlacement places = place_replicas(job, nodes, barred);
    for (size_t role = 0; role < places.size(); ++role) {
      for (const NodePlace& place : places[role]) {
        if (place.first_cpu + cpus_per_replica(job.roles[role]) > nodes[place.node].cpus)
          return false;
      }
    }
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace covey
