#include "targets/kubernetes/operator/queue_share.h"

#include <algorithm>

#include "core/lifecycle/state.h"
#include "targets/kubernetes/operator/blueprint.h"
#include "targets/kubernetes/operator/pod_table.h"
#include "targets/kubernetes/operator/pods.h"

namespace covey {
namespace {

// Of one role. A replica is open while it may still need a pod.
struct RoleShare {
  int open_members = 0;
  int open_others = 0;
  int live_members = 0;
  int live_others = 0;
};

std::vector<RoleShare> shares_of(const Blueprint& blueprint, const State& state,
                                 const PodTable& pods) {
  const bool starts_over = is_parked(state.phase) || state.pause || state.restart_at;
  std::vector<RoleShare> shares(blueprint.roles.size());
  for (size_t role = 0; role < shares.size(); ++role) {
    const int members = blueprint.roles[role].gang_members;
    RoleShare& share = shares[role];
    for (int index = 0; const ReplicaState& replica : state.roles.at(role).replicas) {
      if (starts_over || replica.outcome == Outcome::kOpen || replica.restart_at)
        ++(index < members ? share.open_members : share.open_others);
      ++index;
    }
    const std::string& name = blueprint.charter.roles[role].name;
    for (auto pod = pods.all().lower_bound({name, 0});
         pod != pods.all().end() && pod->first.first == name; ++pod) {
      if (!pod->second.is_finished() && !pod->second.is_gone)
        ++(pod->first.second < members ? share.live_members : share.live_others);
    }
  }
  return shares;
}

}  // namespace

std::vector<Json> trial_pods(const Blueprint& blueprint) {
  std::vector<Json> pods(blueprint.roles.size());
  for (size_t role = 0; role < pods.size(); ++role) {
    if (blueprint.charter.roles[role].replicas == 0) continue;
    pods[role] = make_pod(blueprint, {role, 0, 1}, 0);
    // A pod from before a resume may still have the name.
    pods[role]["metadata"]["generateName"] = pods[role]["metadata"]["name"];
    pods[role]["metadata"].erase("name");
  }
  return pods;
}

void learn_requests(const PodTable& pods, Blueprint& blueprint) {
  const std::vector<RoleCharter>& roles = blueprint.charter.roles;
  for (const auto& [key, pod] : pods.all()) {
    const auto role = std::ranges::find(roles, key.first, &RoleCharter::name);
    if (role == roles.end() || pod.is_finished() || pod.is_leaving()) continue;
    Quantities& each = blueprint.roles[static_cast<size_t>(role - roles.begin())].requests;
    add_quantities(each, excess_of(pod.requests, each));
  }
}

QueueRequest queue_request_of(const Blueprint& blueprint, const State& state, const PodTable& pods,
                              bool wants_to_run) {
  QueueRequest request{.owner = blueprint.head.in_namespace,
                       .priority_class = blueprint.priority_class,
                       .submitted = blueprint.created};
  for (size_t role = 0; const RoleShare& share : shares_of(blueprint, state, pods)) {
    const Quantities& each = blueprint.roles[role++].requests;
    add_quantities(request.held, each, share.live_members + share.live_others);
    if (!wants_to_run) continue;
    add_quantities(request.gang, each, share.open_members);
    if (share.open_others > 0) request.rest.emplace_back(each, share.open_others);
  }
  if (wants_to_run || !request.held.empty()) request.queue = blueprint.queue;
  return request;
}

std::vector<ReplicaRun> runs_within(const Quantities& allowance, const Blueprint& blueprint,
                                    const State& state, const PodTable& pods,
                                    const std::vector<ReplicaRun>& wanted) {
  Quantities held;
  Quantities promised;  // Also to members that have no pod yet.
  for (size_t role = 0; const RoleShare& share : shares_of(blueprint, state, pods)) {
    const Quantities& each = blueprint.roles[role++].requests;
    add_quantities(held, each, share.live_members + share.live_others);
    add_quantities(promised, each, share.open_members + share.live_others);
  }
  // A gang that has grown and waits for more room may still replace the pods that it had.
  const bool covers_gang = excess_of(promised, allowance).empty();
  Quantities used = covers_gang ? promised : held;
  std::vector<ReplicaRun> allowed;
  for (const ReplicaRun& run : wanted) {
    const RoleBlueprint& role = blueprint.roles.at(run.role);
    const bool is_member = run.index < role.gang_members;
    if (!is_member && !covers_gang) continue;
    if (!is_member || !covers_gang) {
      Quantities more = used;
      add_quantities(more, role.requests);
      if (!excess_of(more, allowance).empty()) continue;
      used = std::move(more);
    }
    allowed.push_back(run);
  }
  return allowed;
}

}  // namespace covey
