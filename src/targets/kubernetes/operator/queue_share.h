#pragma once

// A job's side of its queue: what its pods need, and which of them an allowance covers.

#include <vector>

#include "core/lifecycle/events.h"
#include "targets/kubernetes/operator/queue_request.h"

namespace covey {

class PodTable;
struct Blueprint;
struct State;

// A pod of each role, to try on the API server. Null for a role that has no replicas.
std::vector<Json> trial_pods(const Blueprint& blueprint);

// Counts no role's pod as smaller than one that it has, whatever its template says by now.
void learn_requests(const PodTable& pods, Blueprint& blueprint);

// A job that does not want to run asks only for what its pods still hold.
QueueRequest queue_request_of(const Blueprint& blueprint, const State& state, const PodTable& pods,
                              bool wants_to_run);

// Those of `wanted` whose pods may be created.
std::vector<ReplicaRun> runs_within(const Quantities& allowance, const Blueprint& blueprint,
                                    const State& state, const PodTable& pods,
                                    const std::vector<ReplicaRun>& wanted);

}  // namespace covey
