#pragma once

// Pods that do not go by themselves: a finalizer holds them, or their node no longer answers.

#include <string>

#include "base/json_fwd.h"
#include "targets/kubernetes/api/api.h"

namespace covey {

// Its deletion is complete but for a finalizer, so it counts as gone.
bool is_only_held(const Json& pod);

// The control plane has marked it, because its kubelet has stopped reporting.
bool is_node_silent(const Json& pod);
// How that is told.
inline std::string silence_of(const std::string& node) {
  return "its node " + node + " stopped answering";
}

// Kueue keeps a group's pods, and its quota, until each pod has the status of an ended one. A pod
// that was never placed gets that late, and one on a lost node never does.
bool is_held_in_vain(const Json& pod);
// Takes Kueue's finalizer off. A refusal leaves the pod as it was.
void release_from_kueue(KubeApi& api, const std::string& path);

}  // namespace covey
