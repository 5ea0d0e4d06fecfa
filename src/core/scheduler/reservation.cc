#include "core/scheduler/reservation.h"

#include <algorithm>

namespace covey::scheduling {
namespace {

// The most that the head could put on a node.
Amount demand_on(const Amount& node, const std::vector<Part>& parts) {
  Amount demand;
  for (const Part& part : parts) demand += part.each * replicas_in(node, part);
  return least(demand, node);
}

// Whether the head has no use for the node until `held` is given back.
bool shuts_out(const Amount& held, const Amount& node, const Entry& head, bool only_node) {
  const Amount rest = beyond(node, held);
  if (only_node) return !head.total.fits_in(rest);
  return std::ranges::none_of(head.claim.parts,
                              [&](const Part& part) { return part.each.fits_in(rest); });
}

Room spare_beside(const ResourceTable& resources, const Entry& head) {
  const Room& nodes = resources.nodes();
  Room spare = resources.free_later();
  for (const Entry* entry : resources.running()) {
    for (const Lot& lot : entry->placement) {
      if (shuts_out(lot.amount, nodes[lot.node], head, nodes.size() == 1)) {
        spare[lot.node] += lot.amount;
      }
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) spare[i] -= demand_on(nodes[i], head.claim.parts);
  return spare;
}

// A job without a time limit may end at any moment, so it is counted as gone already.
Instant earliest_start(const ResourceTable& resources, const Entry& head, Instant now) {
  Room room = resources.free_later();
  std::multimap<Instant, const Entry*> ends;
  for (const Entry* entry : resources.running()) {
    if (entry->claim.time_limit) {
      ends.emplace(entry->since + *entry->claim.time_limit, entry);
    } else {
      add_to(room, entry->placement);
    }
  }
  Instant earliest = now;
  for (const auto& [end, entry] : ends) {
    if (place(head.claim.parts, room)) break;
    add_to(room, entry->placement);
    earliest = end;
  }
  return earliest;
}

}  // namespace

Reservation::Reservation(const ResourceTable& resources, const Entry& head, Instant now)
    : spare_(spare_beside(resources, head)),
      queue_(head.queue),
      spare_under_ceiling_(beyond(queue_->headroom(), head.total)),
      not_before_(earliest_start(resources, head, now)) {}

std::optional<Placement> Reservation::backfill(const Entry& entry, const Room& available,
                                               Instant now) const {
  const auto& limit = entry.claim.time_limit;
  if (limit && *limit <= not_before_ - now) return place(entry.claim.parts, available);
  if (entry.queue == queue_ && !entry.total.fits_in(spare_under_ceiling_)) return std::nullopt;
  Room room = available;
  std::ranges::transform(room, spare_, room.begin(), least);
  return place(entry.claim.parts, room);
}

}  // namespace covey::scheduling
