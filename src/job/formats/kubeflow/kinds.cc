#include "job/formats/kubeflow/kinds.h"

#include <algorithm>

#include "job/spec/commands.h"
#include "job/spec/restarts.h"

namespace covey {
namespace {

using enum RestartPolicy;

constexpr auto kKinds = std::to_array<KubeflowKind>({
    {"TFJob", "tensorflow", "tfReplicaSpecs", "Chief Master PS Worker Evaluator", "tensorflow",
     "tfjob-port", 2222, kNever},
    {"PyTorchJob", "pytorch", "pytorchReplicaSpecs", "Master Worker", "pytorch", "pytorchjob-port",
     23456, kOnFailure},
    {"XGBoostJob", "xgboost", "xgbReplicaSpecs", "Master Worker", "xgboost", "xgboostjob-port",
     9999, kNever},
    {"PaddleJob", "paddle", "paddleReplicaSpecs", "Master Worker", "paddle", "master", 36543,
     kOnFailure},
    {"JAXJob", "jax", "jaxReplicaSpecs", "Worker", "jax", "jaxjob-port", 6666, kNever},
    {"MXJob", "mxnet", "mxReplicaSpecs", "Scheduler Server Worker TunerTracker TunerServer Tuner",
     "mxnet", "mxjob-port", 9091, kNever},
    {"MPIJob", "mpi", "mpiReplicaSpecs", "Launcher Worker", "mpi", "", 0, kNever},
});

void set_success_rule(Job& job, const KubeflowKind& kind, const KubeflowPolicy& policy) {
  Role* leader = job.find_role(kubeflow_leader(job, policy.leader));
  if (leader == nullptr) return;
  for (Role& role : job.roles) {
    const bool serves =
        role.name == "ps" || role.name.starts_with("tuner") || kind.framework == "mpi";
    role.completion = serves ? Completion::kService : Completion::kFinish;
  }
  leader->completion = Completion::kRequired;
  // Under a parameter server, a scheduler or an evaluator, the others may never end by themselves.
  const bool all_end = std::ranges::all_of(job.roles, [](const Role& role) {
    return is_among(role.name, {"chief", "master", "worker"});
  });
  const Node* run_policy = job.cluster.find("runPolicy");
  const Node* cleaning = run_policy != nullptr ? run_policy->find("cleanPodPolicy") : nullptr;
  const bool lets_finish = all_end && (cleaning == nullptr || cleaning->text == "None");
  job.success.lets_finish = lets_finish && job.roles.size() > 1;
  const bool first_decides =
      kind.framework == "tensorflow" && (!policy.all_workers || leader->name != "worker");
  const bool any_decides = policy.any_worker && leader->name == "worker";
  if (leader->replicas == 1 || !(first_decides || any_decides)) return;
  // One replica ends the job, and the others get time to follow.
  leader->completion = Completion::kFinish;
  job.success.lets_finish = lets_finish;
  leader->rules.push_back({.when = Trigger::kSucceeded, .then = Action::kSucceed});
  if (first_decides) leader->rules.back().replica = policy.leader_index;
}

void set_restarts(Job& job, const KubeflowPolicy& policy) {
  const bool any_restarts = std::ranges::any_of(
      policy.restarts, [](const auto& entry) { return entry.second != kNever; });
  if (any_restarts) {
    job.retries = {.max = policy.backoff_limit.value_or(kUnlimited), .scope = RetryScope::kReplica};
  }
  for (Role& role : job.roles) {
    const auto stated = policy.restarts.find(role.name);
    const RestartPolicy restart = stated != policy.restarts.end() ? stated->second : kNever;
    const bool decides = role.completion == Completion::kRequired || !role.rules.empty();
    if (restart == kNever && policy.tolerate_workers && role.name == "worker") {
      role.rules.push_back({.when = Trigger::kFailed, .then = Action::kIgnore});
    } else if (restart == kNever && any_restarts) {
      role.rules.push_back({.when = Trigger::kFailed, .then = Action::kFail});
      role.rules.push_back({.when = Trigger::kLost, .then = Action::kFail});
    } else if (restart == kExitCode) {
      role.rules.push_back({Trigger::kFailed, Action::kFail, {{1, 127}}});
    } else if (restart == kAlways && !decides) {
      role.rules.push_back(
          {.when = Trigger::kSucceeded, .then = Action::kRestartReplica, .max = kUnlimited});
      role.completion = Completion::kService;
    }
  }
}

}  // namespace

std::optional<std::string> KubeflowKind::type_of(std::string_view role) const {
  for (const std::string& type : split(types, ' ')) {
    if (equal_ignoring_case(type, role)) return type;
  }
  return std::nullopt;
}

const KubeflowKind* find_kubeflow_kind(std::string_view kind) {
  const auto* found = std::ranges::find_if(
      kKinds, [&](const KubeflowKind& known) { return equal_ignoring_case(known.kind, kind); });
  return found == kKinds.end() ? nullptr : found;
}

const KubeflowKind* kubeflow_kind_for(std::string_view framework) {
  const auto* found = std::ranges::find(kKinds, framework, &KubeflowKind::framework);
  return found == kKinds.end() ? nullptr : found;
}

std::string_view kubeflow_leader(const Job& job, std::string_view chosen) {
  for (const std::string_view name :
       {chosen, {"chief"}, {"master"}, {"launcher"}, {"scheduler"}, {"tuner"}, {"worker"}}) {
    const Role* role = job.find_role(name);
    if (role != nullptr && role->replicas > 0) return name;
  }
  return {};
}

void behave_like_kubeflow(Job& job, const KubeflowKind& kind, const KubeflowPolicy& policy) {
  job.framework = kind.framework;
  if (job.hostname.empty()) job.hostname = "{job}-{role}-{replica}";
  plugin_options(job, "env").at("taskIndex") = Node::plain("false");
  drop_plugin(job, "svc");
  Node& options = plugin_options(job, job.framework);
  options.at("variables") = Node::plain("kubeflow");
  const Role* leader = job.find_role(kubeflow_leader(job, policy.leader));
  const auto port = leader != nullptr ? named_port(*leader, kind.port_name) : std::nullopt;
  if (kind.port != 0 && port.value_or(kind.port) != kind.port) {
    options.at("preferredPort") = Node::plain(std::to_string(*port));
  }
  set_success_rule(job, kind, policy);
  set_restarts(job, policy);
}

Restarts restarts_of(const Job& job, const Role& role) {
  // An imported job keeps its policy under `backoffLimit: 0`.
  Restarts restarts{job.retries.max == 0 && job.retries.scope == RetryScope::kReplica &&
                            role.rules.empty()
                        ? kOnFailure
                        : kNever};
  bool low_codes_fail = false;
  for (const Rule& rule : effective_rules(job, role, Trigger::kFailed)) {
    const bool only_low = rule.exit_codes.size() == 1 && rule.exit_codes.front().first == 1 &&
                          rule.exit_codes.front().last == 127;
    low_codes_fail = low_codes_fail || (only_low && rule.then == Action::kFail);
    if (!is_restart(rule.then)) continue;
    const bool only_high =
        !rule.exit_codes.empty() &&
        std::ranges::all_of(rule.exit_codes, [](const auto& range) { return range.first > 127; });
    restarts = {low_codes_fail || only_high ? kExitCode : kOnFailure, *rule.max};
    if (rule.exit_codes.empty()) break;
  }
  const std::vector<Rule> after_success = effective_rules(job, role, Trigger::kSucceeded);
  if (std::ranges::any_of(after_success, is_restart, &Rule::then)) restarts.policy = kAlways;
  return restarts;
}

}  // namespace covey
