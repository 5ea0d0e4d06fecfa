#include "job/formats/kubeflow/batch_job.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/spec/limits.h"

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

void read_on_exit_codes(const Field& field, PodAction action, PodFailurePolicy& policy) {
  Fields fields(field, kLenient);
  if (const Field name = fields["containerName"]; name && name.text() != "node")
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

PodFailurePolicy read_pod_failure_policy(const Field& field) {
  PodFailurePolicy policy;
  Fields fields(field, kLenient);
  for (const Field& item : fields["rules"].items()) {
    Fields rule(item, kLenient);
    auto action = rule.required("action").choice<PodAction>().value_or(PodAction::kCount);
    if (action == PodAction::kFailIndex) action = PodAction::kFailJob;
    if (const Field codes = rule["onExitCodes"]) read_on_exit_codes(codes, action, policy);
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
    if (policy.by_exit_code.at(static_cast<size_t>(code)) != action) continue;
    if (codes.empty() || codes.back().last != code - 1) codes.push_back({code, code});
    codes.back().last = code;
  }
  return codes;
}

std::vector<Rule> restart_rules(const PodFailurePolicy& policy, int backoff_limit) {
  std::vector<Rule> rules;
  if (ExitCodes codes = exit_codes_for(PodAction::kFailJob, policy); !codes.empty())
    rules.push_back({Trigger::kFailed, Action::kRestartJob, std::move(codes)});
  if (ExitCodes codes = exit_codes_for(PodAction::kIgnore, policy); !codes.empty())
    rules.push_back({Trigger::kFailed, Action::kRestartReplica, std::move(codes), {}, kUnlimited});
  const auto restart_replica = [&](Trigger when, int limit) {
    if (limit > 0) rules.push_back({.when = when, .then = Action::kRestartReplica, .max = limit});
  };
  restart_replica(Trigger::kFailed, backoff_limit);
  if (policy.when_disrupted != PodAction::kFailJob) {
    restart_replica(Trigger::kLost,
                    policy.when_disrupted == PodAction::kIgnore ? kUnlimited : backoff_limit);
  }
  return rules;
}

void check_restart_policy(const Field& field, RestartPolicy policy, const Field& backoff_limit) {
  if (policy > RestartPolicy::kOnFailure) {
    field.error("a batch Job takes only Never and OnFailure");
  } else if (policy == RestartPolicy::kNever && !backoff_limit) {
    field.warning(format("a failed pod is still replaced, up to {} times", kBatchBackoffLimit),
                  "give the replicated job `backoffLimit: 0`, or pass --retries 0");
  }
}

}  // namespace

Field read_batch_job(const Field& spec, std::string_view main_container, Job& job, Role& role) {
  Fields batch(spec, kLenient);
  // These only concern the cluster's bookkeeping.
  batch.accept({"completionMode", "suspend", "ttlSecondsAfterFinished", "podReplacementPolicy",
                "managedBy", "manualSelector", "selector"});
  for (const char* key : {"backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"}) {
    if (batch[key]) batch[key].warning("has no effect in Covey");
  }
  const int pods = batch["parallelism"].integer(1, kMaxProcesses).value_or(1);
  if (batch["completions"].integer(0).value_or(pods) != pods)
    batch["completions"].warning("has no effect: Covey runs `parallelism` pods, once each");
  role.replicas =
      static_cast<int>(std::min<int64_t>(int64_t{role.replicas} * pods, kMaxProcesses + 1));

  const Field backoff_limit = batch["backoffLimit"];
  if (const auto policy = import_pod(batch["template"], main_container, job, role))
    check_restart_policy(batch["template"]["spec"]["restartPolicy"], *policy, backoff_limit);
  role.rules = restart_rules(read_pod_failure_policy(batch["podFailurePolicy"]),
                             backoff_limit.integer(0).value_or(kBatchBackoffLimit));
  return batch["activeDeadlineSeconds"];
}

}  // namespace covey
