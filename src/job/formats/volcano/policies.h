#pragma once

// Volcano's lifecycle policies, to and from rules.

#include <optional>
#include <vector>

#include "base/json_fwd.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/spec/field.h"

namespace covey {

// A warning that the operator has no use for.
inline constexpr const char* kOnlyUnderOperator = "this event only happens under Covey's operator";

struct VolcanoPolicies {
  std::vector<Rule> rules;
  std::optional<Rule> on_task_failed;
};

VolcanoPolicies read_policies(const Field& list);

// All that happens to a task's pods: the kubelet's restarts, then the task's policies, then the
// job's, then Volcano's defaults.
std::vector<Rule> rules_for_task(const VolcanoPolicies& own, const VolcanoPolicies& of_job,
                                 RestartPolicy restart, int max_retry);

// Fills in the task's `policies` and `maxRetry`, and returns its pods' restart policy.
RestartPolicy write_policies(const Job& job, const Role& role, Json& task);

}  // namespace covey
