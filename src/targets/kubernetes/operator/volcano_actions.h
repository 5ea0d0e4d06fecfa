#pragma once

// Volcano's actions, whether a policy or a Command asks for them.

#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/time.h"
#include "targets/kubernetes/operator/step.h"

namespace covey {

class PodGang;
struct Blueprint;
struct FollowedRule;

// Takes note of the policies behind the rules that the lifecycle has followed.
std::vector<ClusterEvent> note_policies(const Blueprint& blueprint,
                                        const std::vector<FollowedRule>& rules, PodGang& gang);

// `status` is the job's. Nothing is done twice for one Command.
std::vector<ClusterEvent> obey_command(const JobCommand& command, const Json& status, PodGang& gang,
                                       Instant now);

// The job's policy for the event Unknown: some of its gang runs, and the rest finds no node.
struct SplitPolicy {
  std::string action;
  Duration after{};
};
std::optional<SplitPolicy> split_policy_of(const Blueprint& blueprint);
std::vector<ClusterEvent> answer_split(const SplitPolicy& policy, PodGang& gang, Instant now);

}  // namespace covey
