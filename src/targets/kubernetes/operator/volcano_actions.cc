#include "targets/kubernetes/operator/volcano_actions.h"

#include <algorithm>

#include "base/format.h"
#include "job/spec/commands.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/blueprint.h"
#include "targets/kubernetes/operator/pod_gang.h"

namespace covey {
namespace {

bool names_event(const Json& policy, std::string_view event) {
  const auto is_it = [&](const Json& named) {
    return text_in(named, {}) == "*" || equal_ignoring_case(text_in(named, {}), event);
  };
  const Json& more = value_at(policy, {"events"});
  return is_it(value_at(policy, {"event"})) || std::any_of(more.begin(), more.end(), is_it);
}

bool is_behind(const Json& policy, const Rule& rule) {
  if (!rule.exit_codes.empty()) return number_in(policy, {"exitCode"}) == rule.exit_codes[0].first;
  if (rule.when == Trigger::kFailed)
    return names_event(policy, "PodFailed") || names_event(policy, "TaskFailed");
  if (rule.when == Trigger::kLost) return names_event(policy, "PodEvicted");
  return names_event(policy, rule.when == Trigger::kPending ? "PodPending" : "TaskCompleted");
}

// Empty for a rule that stands for the kubelet, or for what Volcano does without a policy.
std::string action_behind(const Blueprint& blueprint, const FollowedRule& followed) {
  const Rule& rule = followed.rule;
  if (rule.max) return {};
  if (rule.then == Action::kRestartJob) return "RestartJob";
  if (rule.then == Action::kRestartRole) return "RestartTask";
  if (rule.then == Action::kRestartReplica) return "RestartPod";
  if (rule.then == Action::kSucceed) return "CompleteJob";
  if (rule.then != Action::kCancel) return {};
  // Two actions cancel a job, and only the object tells which this was.
  for (const Json* policies : {&blueprint.roles.at(followed.role).policies, &blueprint.policies}) {
    for (const Json& policy : *policies) {
      std::string action = text_in(policy, {"action"});
      if (is_among(action, {"AbortJob", "TerminateJob"}) && is_behind(policy, rule)) return action;
    }
  }
  return "TerminateJob";
}

ClusterEvent note_action(const std::string& action, PodGang& gang) {
  ActionRecord& record = gang.actions();
  const bool starts_again = action.starts_with("Restart") || action == "ResumeJob";
  record.restarts += starts_again ? 1 : 0;
  record.ending = starts_again ? "" : action;
  return {"ExecuteAction", format("Start to execute action {}", action)};
}

// For an action that no rule of the lifecycle stands for.
std::optional<ClusterEvent> execute(const std::string& action, const std::string& reason,
                                    PodGang& gang, Instant now) {
  const State& state = gang.lifecycle().state();
  if (state.verdict) return std::nullopt;
  if (is_among(action, {"AbortJob", "TerminateJob", "CompleteJob"})) {
    gang.cancel(reason, now);
  } else if (action == "RestartJob" && !is_parked(state.phase)) {
    gang.restart(reason, now);
  } else {
    return std::nullopt;
  }
  return note_action(action, gang);
}

}  // namespace

std::vector<ClusterEvent> note_policies(const Blueprint& blueprint,
                                        const std::vector<FollowedRule>& rules, PodGang& gang) {
  std::vector<ClusterEvent> events;
  for (const FollowedRule& followed : rules) {
    if (const std::string action = action_behind(blueprint, followed); !action.empty())
      events.push_back(note_action(action, gang));
  }
  return events;
}

std::vector<ClusterEvent> obey_command(const JobCommand& command, const Json& status, PodGang& gang,
                                       Instant now) {
  ActionRecord& record = gang.actions();
  if (std::exchange(record.command, command.uid) == command.uid || command.action.empty())
    return {};
  const std::string phase = text_in(status, {"state", "phase"});
  std::optional<ClusterEvent> done;
  if (command.action != "ResumeJob") {
    done = execute(command.action, "a Command asked for that", gang, now);
  } else if (phase == "Aborted" || record.ending == "AbortJob") {
    // It may have been aborted under another controller.
    record.restarts =
        std::max(record.restarts, static_cast<int>(number_in(status, {"retryCount"})));
    gang.revive();
    done = note_action(command.action, gang);
  }
  if (!done)
    return {{"CommandIssued", format("{} does nothing to this job now", command.action), true}};
  return {{"CommandIssued", format("Start to execute command {}", command.action)}, *done};
}

std::optional<SplitPolicy> split_policy_of(const Blueprint& blueprint) {
  for (const Json& policy : blueprint.policies) {
    if (!names_event(policy, "Unknown")) continue;
    return SplitPolicy{text_in(policy, {"action"}),
                       parse_duration(text_in(policy, {"timeout"})).value_or(Duration::zero())};
  }
  return std::nullopt;
}

std::vector<ClusterEvent> answer_split(const SplitPolicy& policy, PodGang& gang, Instant now) {
  auto done = execute(policy.action, "a part of its gang cannot be scheduled", gang, now);
  if (!done) return {};
  return {std::move(*done)};
}

}  // namespace covey
