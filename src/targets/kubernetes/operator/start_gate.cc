#include "targets/kubernetes/operator/start_gate.h"

#include <algorithm>

#include "base/format.h"
#include "core/lifecycle/state.h"
#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/operator/blueprint.h"
#include "targets/kubernetes/operator/pod_table.h"
#include "targets/kubernetes/pods/pod_edits.h"

namespace covey {
namespace {

// Long enough for a cluster's autoscaler to notice the pods that have no node.
constexpr Duration kPlacementPatience = std::chrono::seconds(15);
// For another gang's pods to go, and for the scheduler to give their room to someone.
constexpr Duration kLongestRollback = std::chrono::seconds(30);
constexpr Duration kSchedulersDelay = std::chrono::seconds(3);

// The kubelet's events quote this, so it says what the pod waits for.
std::string gate_name(const Blueprint& blueprint) {
  return format("{}-{}-{}", blueprint.head.name,
                blueprint.gate == GateKind::kGang ? "gang-is-placed" : "master-is-up",
                blueprint.head.uid.substr(0, 8));
}

std::string gate_key(const State& state) { return format("attempt-{}", state.gang_attempt); }

bool is_gated(const Blueprint& blueprint, size_t role) {
  return blueprint.gate == GateKind::kGang ||
         (blueprint.gate == GateKind::kMaster && role != blueprint.leader);
}

bool is_of_attempt(const PodFacts* pod, const State& state) {
  return pod != nullptr && pod->attempt >= state.gang_attempt && !pod->is_leaving();
}

}  // namespace

GangPlacement placement_of(const Blueprint& blueprint, const State& state, const PodTable& pods) {
  const auto is_left = [](const auto& pod) { return !pod.second.is_gone; };
  GangPlacement placement{.pods = static_cast<int>(std::ranges::count_if(pods.all(), is_left)),
                          .has_enough = true};
  int wanted = 0;
  for (size_t role = 0; role < blueprint.roles.size(); ++role) {
    const RoleCharter& charter = blueprint.charter.roles[role];
    int placed = 0;
    for (int index = 0; const ReplicaState& replica : state.roles.at(role).replicas) {
      const PodFacts* pod = pods.find({charter.name, index++});
      const bool is_there = is_of_attempt(pod, state);
      const bool is_done = replica.outcome == Outcome::kSucceeded;
      placed += is_done || (is_there && pod->is_scheduled) ? 1 : 0;
      placement.started += is_done || replica.started ? 1 : 0;
      if (is_there && pod->has_preempted) placement.has_preempted = true;
      if (is_there && placement.obstacle.empty()) placement.obstacle = pod->obstacle;
    }
    placement.placed += placed;
    if (!charter.depends_on.empty()) continue;
    wanted += blueprint.roles[role].gang_members;
    if (placed < blueprint.roles[role].least_members) placement.has_enough = false;
  }
  placement.has_enough = placement.has_enough && placement.placed >= wanted;
  return placement;
}

Json StartGate::opening(const Blueprint& blueprint, const State& state, const PodTable& pods,
                        const GangPlacement& placement, bool adds_pods) {
  if (blueprint.gate == GateKind::kNone || opened_ == state.gang_attempt || is_rolled_back() ||
      is_parked(state.phase) || state.pause)
    return nullptr;
  bool is_time = placement.has_enough || placement.started > 0;
  if (blueprint.gate == GateKind::kMaster) {
    const PodFacts* master = pods.find({blueprint.charter.roles[blueprint.leader].name, 0});
    is_time = state.roles[blueprint.leader].replicas.at(0).started ||
              (is_of_attempt(master, state) && master->has_address);
  }
  if (!is_time) return nullptr;
  // An operator that takes over a running job has nothing to write.
  if (!adds_pods &&
      std::ranges::all_of(pods.all(), [](const auto& pod) { return pod.second.has_started; })) {
    opened_ = state.gang_attempt;
    return nullptr;
  }
  Json gate = blueprint.head.owned("v1", "ConfigMap", gate_name(blueprint));
  gate["data"][gate_key(state)] = "";
  return gate;
}

void StartGate::hold(const Blueprint& blueprint, const State& state, size_t role, Json& pod) const {
  if (opened_ == state.gang_attempt || !is_gated(blueprint, role)) return;
  Json source{{"name", gate_name(blueprint)}};
  source["items"].push_back({{"key", gate_key(state)}, {"path", "open"}});
  add_volume(pod, "covey-gate", {{"configMap", std::move(source)}});
  // The kubelet skips a volume that nothing mounts.
  add_mount(main_container_in(pod), "covey-gate", "/run/covey-gate");
}

bool StartGate::holds_gang(const Blueprint& blueprint, const State& state) const {
  return blueprint.gate == GateKind::kGang && opened_ != state.gang_attempt;
}

void StartGate::watch_placement(const Blueprint& blueprint, const State& state,
                                const GangPlacement& placement, bool is_refused,
                                GangTraffic& traffic, Instant now) {
  if (is_making_room_ && placement.pods == 0) {
    is_making_room_ = false;
    traffic.calm_from = now + kSchedulersDelay;
    retry_at_ = now + jittered(pause_.next());
  }
  if (is_making_room_ || (retry_at_ && now < *retry_at_)) return;
  retry_at_.reset();
  const bool is_closed =
      holds_gang(blueprint, state) && state.phase == Phase::kStarting && placement.started == 0;
  if (!is_closed) pause_.reset();
  // One that has evicted others keeps their room, or each try would evict them again.
  if (!is_closed || placement.has_enough || placement.has_preempted || placement.placed == 0 ||
      (placement.obstacle.empty() && !is_refused)) {
    roll_back_at_.reset();
    return;
  }
  if (!roll_back_at_ || placement.placed > most_placed_) {
    roll_back_at_ = now + kPlacementPatience;
    most_placed_ = placement.placed;
  }
  if (now < *roll_back_at_) return;
  if (now < traffic.calm_from) {
    roll_back_at_ = now + kSchedulersDelay;
    return;
  }
  roll_back_at_.reset();
  is_making_room_ = true;
  traffic.calm_from = now + kLongestRollback;
}

}  // namespace covey
