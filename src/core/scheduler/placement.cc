#include "core/scheduler/placement.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace covey::scheduling {
namespace {

// GPUs count first, because they are what a badly packed node strands.
auto bulk(const Amount& amount) {
  return std::tie(amount.gpus, amount.cpu_millis, amount.memory_bytes);
}

bool holds(const Amount& room, const Amount& wanted) {
  return std::ranges::all_of(kDimensions,
                             [&](auto of) { return wanted.*of == 0 || wanted.*of <= room.*of; });
}

bool place_part(const Part& part, int index, Room& room, Placement& placement) {
  for (Part left = part; left.count > 0;) {
    Amount* best = nullptr;
    for (Amount& node : room) {
      if (holds(node, left.each) && (best == nullptr || bulk(node) < bulk(*best))) best = &node;
    }
    if (best == nullptr) return false;
    const int count = replicas_in(*best, left);
    placement.push_back({static_cast<int>(best - room.data()), index, count, left.each * count});
    *best -= placement.back().amount;
    left.count -= count;
  }
  return true;
}

}  // namespace

Amount total_of(const std::vector<Part>& parts) {
  Amount total;
  for (const Part& part : parts) total += part.each * part.count;
  return total;
}

Amount total_of(const Room& room) {
  Amount total;
  for (const Amount& node : room) total += beyond(node, {});
  return total;
}

int replicas_in(const Amount& room, const Part& part) {
  int64_t count = part.count;
  for (const auto of : kDimensions) {
    if (part.each.*of > 0) count = std::min(count, room.*of / part.each.*of);
  }
  return static_cast<int>(std::max<int64_t>(count, 0));
}

std::optional<Placement> place(const std::vector<Part>& parts, const Room& room) {
  std::vector<int> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int a, int b) {
    return std::pair(bulk(parts[b].each), a) < std::pair(bulk(parts[a].each), b);
  });
  Room left = room;
  Placement placement;
  for (const int index : order) {
    if (!place_part(parts[index], index, left, placement)) return std::nullopt;
  }
  return placement;
}

void add_to(Room& room, const Placement& placement) {
  for (const Lot& lot : placement) room[lot.node] += lot.amount;
}

void take_from(Room& room, const Placement& placement) {
  for (const Lot& lot : placement) room[lot.node] -= lot.amount;
}

bool fits_in(const Placement& placement, Room room) {
  for (const Lot& lot : placement) {
    if (!holds(room[lot.node], lot.amount)) return false;
    room[lot.node] -= lot.amount;
  }
  return true;
}

std::vector<int> nodes_of(Placement placement) {
  std::ranges::sort(placement, {}, [](const Lot& lot) { return std::pair(lot.part, lot.node); });
  std::vector<int> nodes;
  for (const Lot& lot : placement) nodes.insert(nodes.end(), lot.count, lot.node);
  return nodes;
}

Placement placement_on(const std::vector<int>& nodes, const std::vector<Part>& parts,
                       size_t node_count) {
  Placement placement;
  size_t replica = 0;
  for (int part = 0; part < std::ssize(parts); ++part) {
    for (int i = 0; i < parts[part].count; ++i, ++replica) {
      const bool known = replica < nodes.size() && static_cast<size_t>(nodes[replica]) < node_count;
      const int node = known ? nodes[replica] : 0;
      if (i == 0 || placement.back().node != node) placement.push_back({node, part});
      ++placement.back().count;
      placement.back().amount += parts[part].each;
    }
  }
  return placement;
}

}  // namespace covey::scheduling
