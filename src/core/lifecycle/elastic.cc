// How a Lifecycle follows the size that is wanted of its elastic role, as far as there is room.

#include <algorithm>

#include "base/format.h"
#include "core/lifecycle/lifecycle.h"

namespace covey {

void Lifecycle::handle(const ScaleRequested& event) {
  if (!charter_.elastic) return;
  state_.wanted = std::clamp(event.replicas, charter_.elastic->min, charter_.elastic->max);
  follow_size(event.reason);
}

void Lifecycle::handle(const RoomChanged& event) {
  state_.room = event.replicas;
  follow_size(event.reason);
}

bool Lifecycle::is_elastic(size_t role) const {
  return charter_.elastic && charter_.elastic->role == role;
}

int Lifecycle::due_size() const {
  const ElasticRole& elastic = charter_.elastic.value();
  return std::max(std::min(wanted_size(elastic, state_), state_.room.value_or(kUnlimited)),
                  elastic.min);
}

void Lifecycle::follow_size(const std::string& reason) {
  // An attempt that is yet to open takes the size as it is then.
  if (!charter_.elastic || state_.verdict || is_parked(state_.phase) || gang_is_stopping()) return;
  const RoleCharter& role = charter_.roles[charter_.elastic->role];
  if (due_size() == role.replicas) return;
  state_.resize = format("{} goes from {} to {}: {}", role.name, role.replicas,
                         counted(due_size(), "replica"), reason);
  announce(state_.resize + "; restarting the job");
  if (state_.phase == Phase::kRunning) state_.lost_since = now_;
  state_.phase = Phase::kRestarting;
  state_.restart_at = now_;
  stop_all(charter_.grace_period);
}

void Lifecycle::take_size(int replicas) {
  const size_t index = charter_.elastic.value().role;
  RoleCharter& role = charter_.roles.at(index);
  if (role.min_succeeded >= role.replicas || role.min_succeeded > replicas) {
    role.min_succeeded = replicas;
  }
  role.replicas = replicas;
  state_.roles.at(index).replicas.resize(static_cast<size_t>(replicas));
}

}  // namespace covey
