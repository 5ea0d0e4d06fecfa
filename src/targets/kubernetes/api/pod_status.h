#pragma once

// What a pod's status says, in Covey's terms.

#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "core/lifecycle/failure.h"

namespace covey {

bool is_scheduled(const Json& pod);
// Its containers run, and pass their readiness probes.
bool is_pod_ready(const Json& pod);
bool is_unschedulable(const Json& pod);
bool is_being_deleted(const Json& pod);
// Its phase is Succeeded or Failed.
bool is_finished(const Json& pod);

// Of an init container or another. Null if there is none yet.
const Json& status_of_container(const Json& pod, std::string_view container);
// Its `state.terminated`.
const Json& termination_of(const Json& pod, std::string_view container);
bool has_started(const Json& pod, std::string_view container);

// Why the pod is not running, as the rest of a sentence that starts with its name.
struct PodDelay {
  std::string text;        // Empty: nothing stands in its way.
  bool is_queued = false;  // It waits for room.
  bool is_final = false;   // Waiting will not help.
};
PodDelay delay_of(const Json& pod);

// What has ended the pod or its `main` container, or is about to, other than success. `who` and
// `at` are the caller's to fill in.
std::optional<Failure> failure_of_pod(const Json& pod, std::string_view main);

}  // namespace covey
