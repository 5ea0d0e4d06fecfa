#include "job/formats/volcano/policies.h"

#include <algorithm>

#include "base/json.h"
#include "job/spec/restarts.h"

namespace covey {
namespace {

enum class PodEvent : uint8_t {
  kFailed,
  kEvicted,
  kPending,
  kTaskCompleted,
  kTaskFailed,
  kAny,  // Those after it come only from a cluster's controllers.
  kUnknown,
  kJobUpdated,
  kOutOfSync,
  kCommand
};
constexpr auto names_of(PodEvent) {
  return enum_names("PodFailed", "PodEvicted", "PodPending", "TaskCompleted", "TaskFailed", "*",
                    "Unknown", "JobUpdated", "OutOfSync", "CommandIssued");
}

struct VolcanoAction {
  std::string_view name;
  Action action;
};
// The first name for an action is the one that is written.
constexpr auto kActions = std::to_array<VolcanoAction>({
    {"RestartJob", Action::kRestartJob},
    {"RestartTask", Action::kRestartRole},
    {"RestartPod", Action::kRestartReplica},
    {"RestartPartition", Action::kRestartRole},
    {"CompleteJob", Action::kSucceed},
    {"TerminateJob", Action::kCancel},
    {"AbortJob", Action::kCancel},
    {"ResumeJob", Action::kIgnore},
});

Action read_action(const Field& field) {
  Strings names;
  for (const VolcanoAction& known : kActions) names.emplace_back(known.name);
  const auto index = field.one_of(names);
  if (index && names[*index] == "RestartPartition") field.warning("Covey restarts the whole task");
  return index ? kActions.at(*index).action : Action::kIgnore;
}

void add_event(PodEvent event, Rule rule, VolcanoPolicies& policies) {
  const auto add = [&](PodEvent named, Trigger trigger) {
    rule.when = trigger;
    if (event == named || event == PodEvent::kAny) policies.rules.push_back(rule);
  };
  add(PodEvent::kFailed, Trigger::kFailed);
  add(PodEvent::kEvicted, Trigger::kLost);
  add(PodEvent::kTaskCompleted, Trigger::kRoleSucceeded);
  if (rule.after > Duration::zero()) add(PodEvent::kPending, Trigger::kPending);
  rule.when = Trigger::kFailed;
  if ((event == PodEvent::kTaskFailed || event == PodEvent::kAny) && !policies.on_task_failed) {
    policies.on_task_failed = rule;
  }
}

bool is_answered(const std::vector<Rule>& rules, Trigger trigger) {
  return std::ranges::any_of(
      rules, [&](const Rule& rule) { return rule.when == trigger && catches_all(rule); });
}

// The job's `retries` and `completion`, said as rules.
std::vector<Rule> rules_to_write(const Job& job, const Role& role) {
  std::vector<Rule> rules = role.rules;
  rules.insert(rules.end(), job.rules.begin(), job.rules.end());
  const Action retry =
      job.retries.scope == RetryScope::kJob ? Action::kRestartJob : Action::kRestartReplica;
  if (!is_answered(rules, Trigger::kFailed))
    rules.push_back({Trigger::kFailed, retry, job.retries.on_exit_codes});
  if (!is_answered(rules, Trigger::kFailed)) rules.push_back({Trigger::kFailed, Action::kFail});
  if (!is_answered(rules, Trigger::kLost)) rules.push_back({Trigger::kLost, retry});
  const auto awaited = [](const Role& other) {
    return other.completion.value_or(Completion::kRequired) == Completion::kRequired;
  };
  const bool others_linger = !std::ranges::all_of(job.roles, awaited);
  const bool ends_job =
      std::ranges::any_of(rules, [](const Rule& rule) { return rule.then == Action::kSucceed; });
  const auto last_awaited = std::find_if(job.roles.rbegin(), job.roles.rend(), awaited);
  if (others_linger && !ends_job && last_awaited != job.roles.rend() && &*last_awaited == &role) {
    rules.push_back({Trigger::kRoleSucceeded, Action::kSucceed});
  }
  return rules;
}

}  // namespace

VolcanoPolicies read_policies(const Field& list) {
  VolcanoPolicies policies;
  for (const Field& item : list.items()) {
    Fields fields(item, kLenient);
    Rule rule{.then = read_action(fields.required("action")),
              .after = fields["timeout"].duration().value_or(Duration::zero())};
    std::vector<Field> events = fields["events"].items();
    if (fields["event"]) events.push_back(fields["event"]);
    if (const auto code = fields["exitCode"].integer(1, 255)) {
      if (!events.empty())
        item.error("has both an event and an exitCode", "make them two policies");
      rule.exit_codes = {{*code, *code}};
      policies.rules.push_back(rule);
    } else if (events.empty() && !fields["exitCode"]) {
      item.error("needs an event or an exitCode");
    }
    for (const Field& event : events) {
      const auto known = event.choice<PodEvent>();
      if (known == PodEvent::kUnknown) {
        event.warning(kOnlyUnderOperator);
      } else if (known > PodEvent::kAny) {
        event.warning("this event never happens in Covey, so it has no effect");
      } else if (known == PodEvent::kPending && rule.after == Duration::zero()) {
        event.warning("has no effect without a `timeout`");
      } else if (known) {
        add_event(*known, rule, policies);
      }
    }
  }
  return policies;
}

std::vector<Rule> rules_for_task(const VolcanoPolicies& own, const VolcanoPolicies& of_job,
                                 RestartPolicy restart, int max_retry) {
  std::vector<Rule> rules;
  const auto add = [&](const Rule& rule) {
    if (!is_answered(rules, rule.when)) rules.push_back(rule);
  };
  // A container that the kubelet restarts never makes its pod fail.
  if (restart != RestartPolicy::kNever) {
    const auto& on_task_failed = own.on_task_failed ? own.on_task_failed : of_job.on_task_failed;
    add({.when = Trigger::kFailed,
         .then = Action::kRestartReplica,
         .max = on_task_failed ? max_retry : kUnlimited});
    if (on_task_failed) add(*on_task_failed);
  }
  for (const Rule& rule : own.rules) add(rule);
  for (const Rule& rule : of_job.rules) add(rule);
  const bool decides = is_answered(rules, Trigger::kRoleSucceeded);
  if (restart == RestartPolicy::kAlways && !decides) {
    add({.when = Trigger::kSucceeded, .then = Action::kRestartReplica, .max = kUnlimited});
  }
  add({.when = Trigger::kFailed, .then = Action::kIgnore});
  add({.when = Trigger::kLost, .then = Action::kRestartReplica, .max = kUnlimited});
  return rules;
}

RestartPolicy write_policies(const Job& job, const Role& role, Json& task) {
  RestartPolicy restart = RestartPolicy::kNever;
  const bool never_gives_up = job.retries.max == kUnlimited;
  Json policies = Json::array();
  for (const Rule& rule : rules_to_write(job, role)) {
    const bool in_place = rule.then == Action::kRestartReplica && (rule.max || never_gives_up);
    if (in_place && rule.when == Trigger::kSucceeded) restart = RestartPolicy::kAlways;
    if (in_place && rule.when == Trigger::kFailed && rule.exit_codes.empty()) {
      restart = std::max(restart, RestartPolicy::kOnFailure);
      if (rule.max.value_or(kUnlimited) != kUnlimited) task["maxRetry"] = *rule.max;
    }
    if (in_place || rule.then == Action::kIgnore) continue;
    // Volcano has no action that fails a job. A restart does, once maxRetry is used up.
    const Action action =
        rule.then == Action::kFail && job.retries.max == 0 ? Action::kRestartJob : rule.then;
    const auto* known = std::ranges::find(kActions, action, &VolcanoAction::action);
    const auto add = [&](const char* key, Json value) {
      Json policy{{key, std::move(value)},
                  {"action", known != kActions.end() ? known->name : "TerminateJob"}};
      if (rule.after > Duration::zero())
        policy["timeout"] = std::to_string(rule.after / std::chrono::seconds(1)) + "s";
      const auto same_cause = [&](const Json& other) {
        return other.value(key, Json()) == policy[key];
      };
      if (std::ranges::none_of(policies, same_cause)) policies.push_back(std::move(policy));
    };
    for (const auto& [first, last] : rule.exit_codes) {
      for (int code = first; code <= last; ++code) add("exitCode", code);
    }
    if (!rule.exit_codes.empty()) continue;
    if (rule.when == Trigger::kFailed)
      add("event", restart == RestartPolicy::kNever ? "PodFailed" : "TaskFailed");
    if (rule.when == Trigger::kLost) add("event", "PodEvicted");
    if (rule.when == Trigger::kPending) add("event", "PodPending");
    if (rule.when == Trigger::kSucceeded || rule.when == Trigger::kRoleSucceeded)
      add("event", "TaskCompleted");
  }
  if (!policies.empty()) task["policies"] = std::move(policies);
  return restart;
}

}  // namespace covey
