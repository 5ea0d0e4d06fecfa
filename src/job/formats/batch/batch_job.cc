#include "job/formats/batch/batch_job.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/format.h"
#include "job/formats/kubernetes/manifest.h"

namespace covey {
namespace {

constexpr int kHighestExitCode = 255;

enum class PodAction : uint8_t { kCount, kIgnore, kFailJob, kFailIndex };
constexpr auto names_of(PodAction) { return enum_names("Count", "Ignore", "FailJob", "FailIndex"); }

// A `podFailurePolicy`, in which the first rule that matches decides.
struct PodFailurePolicy {
  std::array<std::optional<PodAction>, kHighestExitCode + 1> by_exit_code;
  std::optional<PodAction> when_disrupted;
};

void read_on_exit_codes(const Field& field, PodAction action, std::string_view only_container,
                        PodFailurePolicy& policy) {
  Fields fields(field, kLenient);
  if (const Field name = fields["containerName"]; name && name.text() != only_container)
    name.warning("Covey applies this rule to any container of the pod");
  const bool inverted = fields.required("operator").one_of({"In", "NotIn"}) == 1;
  std::vector<int> listed;
  for (const Field& value : fields.required("values").items())
    listed.push_back(value.integer().value_or(0));
  for (int code = 1; code <= kHighestExitCode; ++code) {
    auto& decided = policy.by_exit_code.at(static_cast<size_t>(code));
    if (!decided && (std::ranges::count(listed, code) > 0) != inverted) decided = action;
  }
}

PodFailurePolicy read_pod_failure_policy(Fields& batch, const BatchSetting& setting) {
  PodFailurePolicy policy;
  Fields fields(batch["podFailurePolicy"], kLenient);
  // An init container's failure counts as its replica's too.
  const bool has_inits = !batch["template"]["spec"]["initContainers"].node().is_blank();
  for (const Field& item : fields["rules"].items()) {
    Fields rule(item, kLenient);
    auto action = rule.required("action").choice<PodAction>().value_or(PodAction::kCount);
    if (action == PodAction::kFailIndex && !setting.is_indexed) action = PodAction::kFailJob;
    if (const Field codes = rule["onExitCodes"])
      read_on_exit_codes(codes, action, has_inits ? "" : setting.main_container, policy);
    for (const Field& condition : rule["onPodConditions"].items()) {
      if (condition["type"].text() != "DisruptionTarget" ||
          !condition["status"].boolean().value_or(true)) {
        condition.warning("Covey knows only the condition DisruptionTarget, so this has no effect");
      } else if (!policy.when_disrupted) {
        policy.when_disrupted = action;
      }
    }
  }
  return policy;
}

ExitCodes exit_codes_for(PodAction action, const PodFailurePolicy& policy) {
  ExitCodes codes;
  for (int code = 1; code <= kHighestExitCode; ++code) {
    if (policy.by_exit_code.at(static_cast<size_t>(code)).value_or(PodAction::kCount) != action)
      continue;
    if (codes.empty() || codes.back().last != code - 1) codes.push_back({code, code});
    codes.back().last = code;
  }
  return codes;
}

class RestartRules {
 public:
  RestartRules(Fields& batch, const BatchSetting& setting, Role& role)
      : setting_(setting),
        role_(role),
        policy_(read_pod_failure_policy(batch, setting)),
        limit_(batch["backoffLimit"].integer(0).value_or(kBatchBackoffLimit)) {
    if (!setting.is_indexed) return;
    limit_per_index_ = batch["backoffLimitPerIndex"].integer(0);
    most_failed_indexes_ = batch["maxFailedIndexes"].integer(0);
    if (limit_per_index_ && batch["backoffLimit"].integer(0).value_or(kUnlimited) != kUnlimited)
      batch["backoffLimit"].warning("has no effect in Covey beside backoffLimitPerIndex");
    if (!limit_per_index_ && most_failed_indexes_)
      batch["maxFailedIndexes"].error("needs backoffLimitPerIndex");
  }

  void add_for_failures() {
    if (ExitCodes codes = exit_codes_for(PodAction::kFailJob, policy_); !codes.empty()) {
      Rule rule = answer_to("PodFailurePolicy").value_or(Rule{.then = Action::kRestartJob});
      rule.exit_codes = std::move(codes);
      role_.rules.push_back(std::move(rule));
    }
    if (ExitCodes codes = exit_codes_for(PodAction::kIgnore, policy_); !codes.empty()) {
      role_.rules.push_back(
          {Trigger::kFailed, Action::kRestartReplica, std::move(codes), {}, kUnlimited});
    }
    if (exit_codes_for(PodAction::kFailIndex, policy_).empty()) {
      restart_up_to_limit(Trigger::kFailed, {});
    } else if (const ExitCodes codes = exit_codes_for(PodAction::kCount, policy_); !codes.empty()) {
      restart_up_to_limit(Trigger::kFailed, codes);
    }
    // The other indexes run to their ends, unless the failure is to start them all again anyway.
    if (limit_per_index_ && !setting_.on_failure && most_failed_indexes_ != 0)
      role_.rules.push_back({.then = Action::kIgnore, .max = most_failed_indexes_});
    give_up(Trigger::kFailed, reason_past_limit());
  }

  void add_for_losses() {
    if (policy_.when_disrupted == PodAction::kIgnore) {
      role_.rules.push_back({Trigger::kLost, Action::kRestartReplica, {}, {}, kUnlimited});
    } else if (policy_.when_disrupted == PodAction::kFailJob) {
      give_up(Trigger::kLost, "PodFailurePolicy");
    } else {
      if (policy_.when_disrupted != PodAction::kFailIndex) restart_up_to_limit(Trigger::kLost, {});
      give_up(Trigger::kLost, reason_past_limit());
    }
  }

 private:
  std::optional<Rule> answer_to(std::string_view reason) const {
    return setting_.on_failure ? setting_.on_failure(reason) : std::nullopt;
  }

  std::string_view reason_past_limit() const {
    if (!limit_per_index_) return "BackoffLimitExceeded";
    return most_failed_indexes_ == 0 ? "MaxFailedIndexesExceeded" : "FailedIndexes";
  }

  void restart_up_to_limit(Trigger when, const ExitCodes& codes) {
    if (!limit_per_index_ && limit_ > 0)
      role_.rules.push_back({when, Action::kRestartReplica, codes, {}, limit_});
    for (int index = 0; limit_per_index_ > 0 && index < role_.replicas; ++index)
      role_.rules.push_back({when, Action::kRestartReplica, codes, index, limit_per_index_});
  }

  void give_up(Trigger when, std::string_view reason) {
    if (const auto rule = answer_to(reason)) role_.rules.emplace_back(*rule).when = when;
  }

  const BatchSetting& setting_;
  Role& role_;
  PodFailurePolicy policy_;
  int limit_;
  std::optional<int> limit_per_index_;
  std::optional<int> most_failed_indexes_;
};

void check_restart_policy(const Field& field, RestartPolicy policy, bool has_limit) {
  if (policy > RestartPolicy::kOnFailure) {
    field.error("a batch Job takes only Never and OnFailure");
  } else if (policy == RestartPolicy::kNever && !has_limit) {
    field.warning(format("a failed pod is still replaced, up to {} times", kBatchBackoffLimit),
                  "add `backoffLimit: 0` beside the pod's template, or pass --retries 0");
  }
}

// Like `0,2-4`. An absent field means all.
std::set<int> read_indexes(const Field& field, int count) {
  std::set<int> indexes;
  int64_t previous = -1;
  for (const std::string& piece : split(field.text().value_or(format("0-{}", count - 1)), ',')) {
    const size_t dash = piece.find('-');
    const int64_t first = parse_integer(piece.substr(0, dash)).value_or(-1);
    const int64_t last = parse_integer(piece.substr(dash + 1)).value_or(-1);
    if (first <= previous || last < first || last >= count) {
      field.expected(format("rising indexes below {}, like `0,2-4`", count));
      break;
    }
    for (int64_t index = first; index <= last; ++index) indexes.insert(static_cast<int>(index));
    previous = last;
  }
  return indexes;
}

bool ends_job_alone(const Job& job, const Role& role) {
  const auto is_awaited = [&](const Role& other) {
    return &other != &role && other.completion != Completion::kService;
  };
  return std::ranges::count(role.rules, Trigger::kRoleSucceeded, &Rule::when) > 0 ||
         (role.completion != Completion::kService && std::ranges::none_of(job.roles, is_awaited));
}

}  // namespace

void read_batch_pods(Fields& batch, const BatchSetting& setting, Job& job, Role& role) {
  // These only concern the cluster's bookkeeping.
  batch.accept({"suspend", "ttlSecondsAfterFinished", "podReplacementPolicy", "managedBy",
                "manualSelector", "selector"});
  const bool has_limit = batch["backoffLimit"] || batch["backoffLimitPerIndex"];
  if (const auto policy = import_pod(batch["template"], setting.main_container, job, role))
    check_restart_policy(batch["template"]["spec"]["restartPolicy"], *policy, has_limit);
  RestartRules rules(batch, setting, role);
  rules.add_for_failures();
  rules.add_for_losses();
}

void read_index_success(const Field& policy, Job& job, Role& role) {
  Fields fields(policy, kLenient);
  for (const Field& item : fields["rules"].items()) {
    Fields rule(item, kLenient);
    const std::set<int> indexes = read_indexes(rule["succeededIndexes"], role.replicas);
    const int listed = static_cast<int>(indexes.size());
    const int needed = rule["succeededCount"].integer(1, std::max(listed, 1)).value_or(listed);
    if (needed == role.replicas || needed == 0) continue;
    if (!ends_job_alone(job, role)) {
      item.error("Covey cannot end one Job of a JobSet early while the others go on",
                 "make this Job the only target of the JobSet's successPolicy, or remove the rule");
    } else if (needed == 1 && listed == role.replicas) {
      role.rules.push_back({Trigger::kSucceeded, Action::kSucceed});
    } else if (needed == 1) {
      for (const int index : indexes)
        role.rules.push_back({Trigger::kSucceeded, Action::kSucceed, {}, index});
    } else if (listed == role.replicas && job.roles.size() == 1) {
      job.success.after = job.success.after > 0 ? std::min(job.success.after, needed) : needed;
    } else {
      item.error("Covey cannot wait for several pods out of only some",
                 "name one index, or in a Job by itself give only a succeededCount");
    }
  }
}

}  // namespace covey
