#include "job/formats/batch/job_set_policies.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/spec/objects.h"

namespace covey {
namespace {

enum class SetAction : uint8_t {
  kRestartAll,
  kFail,
  kFreeRestartAll,
  kRestartOne,
  kFreeRestartOne
};
constexpr auto names_of(SetAction) {
  return enum_names("RestartJobSet", "FailJobSet", "RestartJobSetAndIgnoreMaxRestarts",
                    "RestartJob", "RestartJobAndIgnoreMaxRestarts");
}

std::optional<Rule> rule_for(SetAction action) {
  switch (action) {
    case SetAction::kFail:
      return Rule{.then = Action::kFail};
    case SetAction::kFreeRestartAll:
      return Rule{.then = Action::kRestartJob, .max = kUnlimited};
    case SetAction::kRestartOne:
      return Rule{.then = Action::kRestartRole};
    case SetAction::kFreeRestartOne:
      return Rule{.then = Action::kRestartRole, .max = kUnlimited};
    default:
      return std::nullopt;
  }
}

// In a JobSet's policies, an empty list stands for all.
bool is_listed(const Strings& list, std::string_view name) {
  return list.empty() || std::ranges::count(list, name) > 0;
}

bool is_awaited_by_another(const Job& job, const Role& role) {
  return std::ranges::any_of(job.roles, [&](const Role& other) {
    return std::ranges::any_of(other.depends_on, [&](const Dependency& dependency) {
      return dependency.until == Milestone::kSucceeded && dependency.role == role.name;
    });
  });
}

// Covey runs no probes, but it can wait for the port that one asks.
std::optional<int> probed_port(const Role& role, const Field& pod) {
  std::optional<int> port;
  Diagnostics ignored;
  const std::vector<Field> own = Field(role.pod, "", ignored)["spec"]["containers"].items();
  const std::string main = own.empty() ? "" : own.front()["name"].node().text;
  for (const Field& container : pod["spec"]["containers"].items()) {
    for (const Field& probe : {container["startupProbe"], container["readinessProbe"]}) {
      if (!probe) continue;
      std::string asked;
      for (const char* way : {"tcpSocket", "httpGet", "grpc"})
        asked += probe[way]["port"].node().text;
      const int64_t number = parse_integer(asked).value_or(named_port(role, asked).value_or(0));
      if (!asked.empty() && number > 0 && number <= 65535 &&
          container["name"].node().text == main) {
        port = static_cast<int>(number);
      } else {
        probe.warning("is not run, so the Jobs that wait for this one start once its pods have",
                      "Covey waits for the port of a tcpSocket, httpGet or grpc probe");
      }
    }
  }
  return port;
}

}  // namespace

JobSetPolicies::JobSetPolicies(Fields& job_set, Use use) : spec_(job_set.field()), use_(use) {
  job_set.accept({"startupPolicy", "successPolicy", "volumeClaimPolicies"});
  for (const Node& item : job_set["replicatedJobs"].node().items)
    names_.push_back(item.text_at("name"));
  Fields policy(job_set["failurePolicy"], kLenient);
  max_restarts_ = policy["maxRestarts"].integer(0).value_or(0);
  if (policy["restartStrategy"].one_of({"Recreate", "BlockingRecreate", "InPlaceRestart"}) == 2) {
    refuse(policy["restartStrategy"], "InPlaceRestart needs JobSet's own controller and agent",
           "use Recreate with `backoffLimit: 0`, and remove the agent");
  }
  for (const Field& item : policy["rules"].items()) read_failure_rule(item);
}

void JobSetPolicies::refuse(const Field& field, std::string message, std::string hint) const {
  field.diagnostics().add({use_ == Use::kByItself ? Severity::kError : Severity::kWarning,
                           field.place(), std::move(message), std::move(hint)});
}

void JobSetPolicies::read_failure_rule(const Field& item) {
  Fields fields(item, kLenient);
  fields.accept({"name"});
  const auto action = fields.required("action").choice<SetAction>();
  FailureRule rule{.targets = read_targets(fields["targetReplicatedJobs"]),
                   .answer = rule_for(action.value_or(SetAction::kRestartAll))};
  const Strings known{"PodFailurePolicy", "BackoffLimitExceeded", "DeadlineExceeded",
                      "MaxFailedIndexesExceeded", "FailedIndexes"};
  for (const Field& reason : fields["onJobFailureReasons"].items())
    rule.reasons.push_back(known.at(reason.one_of(known).value_or(0)));
  if (const Field patterns = fields["onJobFailureMessagePatterns"]; !patterns.items().empty()) {
    refuse(patterns, "Covey has no messages of Kubernetes' to match",
           "tell failures apart with a podFailurePolicy and onJobFailureReasons");
    return;
  }
  failure_rules_.push_back(std::move(rule));
}

Strings JobSetPolicies::read_targets(const Field& list) const {
  Strings targets;
  for (const Field& item : list.items()) {
    const std::string name = item.text().value_or("");
    const bool is_known = std::ranges::count(names_, name) > 0;
    if (is_known || use_ == Use::kInRuntime) targets.push_back(name);
    if (is_known) continue;
    refuse(item, "there is no replicated job " + quote(name),
           item.diagnostics().full() ? "" : suggest(name, names_));
  }
  return targets;
}

JobFailureAnswer JobSetPolicies::on_failure_of(const std::string& replicated_job) const {
  if (max_restarts_ == 0 && failure_rules_.empty()) return nullptr;
  return [this, replicated_job](std::string_view reason) {
    const auto rule = std::ranges::find_if(failure_rules_, [&](const FailureRule& one) {
      return is_listed(one.targets, replicated_job) && is_listed(one.reasons, reason);
    });
    return rule != failure_rules_.end() ? rule->answer : std::nullopt;
  };
}

void JobSetPolicies::add(const Field& replicated_job, Strings roles) {
  members_.push_back({replicated_job["name"].node().text, replicated_job, std::move(roles)});
}

void JobSetPolicies::apply_to(Job& job) const {
  job.retries.max = max_restarts_;
  read_order(job);
  read_success(job);
  read_claims(job);
}

void JobSetPolicies::read_deadline(const Field& deadline, bool is_only_job, Job& job) const {
  if (!deadline) return;
  if (!is_only_job) {
    deadline.warning("has no effect: Covey has no deadline for one role of several",
                     "pass --timeout, which is for the whole job");
    return;
  }
  job.timeout = read_seconds(deadline);
  constexpr int kMostCounted = 1000;
  const bool is_endless =
      max_restarts_ > kMostCounted || std::ranges::any_of(failure_rules_, [](const auto& rule) {
        return rule.answer && rule.answer->max == kUnlimited;
      });
  if (!job.timeout || (max_restarts_ == 0 && !is_endless)) return;
  job.timeout = is_endless ? std::nullopt : std::optional(*job.timeout * (max_restarts_ + 1));
  deadline.warning(
      format("Covey has no deadline for one attempt, so {}",
             is_endless ? "this has no effect"
                        : format("all attempts together get {}", format_duration(*job.timeout))),
      "pass --timeout for another limit on the whole job");
}

void JobSetPolicies::wait_for(const Member& other, bool until_complete, const Member& member,
                              Job& job) const {
  std::vector<Dependency> dependencies;
  for (const std::string& name : other.roles) {
    Role& awaited = *job.find_role(name);
    Milestone until = Milestone::kSucceeded;
    if (!until_complete) {
      if (use_ == Use::kByItself)
        awaited.ready_port = probed_port(awaited, other.field["template"]["spec"]["template"]);
      until = awaited.ready_port ? Milestone::kReady : Milestone::kStarted;
    }
    dependencies.push_back({name, until});
  }
  for (const std::string& name : member.roles)
    std::ranges::copy(dependencies, std::back_inserter(job.find_role(name)->depends_on));
}

void JobSetPolicies::read_order(Job& job) const {
  Fields startup(spec_["startupPolicy"], kLenient);
  const bool is_in_order = startup["startupPolicyOrder"].one_of({"AnyOrder", "InOrder"}) == 1;
  const Member* previous = nullptr;
  for (const Member& member : members_) {
    const std::vector<Field> stated = member.field["dependsOn"].items();
    std::set<std::string> seen;
    for (const Field& item : stated) {
      Fields fields(item, kLenient);
      const bool until_complete = fields["status"].one_of({"Ready", "Complete"}) == 1;
      const std::string name = fields["name"].text().value_or("");
      const auto other = std::ranges::find(members_, name, &Member::name);
      if (other == members_.end()) {
        fields["name"].error("there is no replicated job " + quote(name),
                             item.diagnostics().full() ? "" : suggest(name, names_));
      } else if (seen.insert(name).second) {
        wait_for(*other, until_complete, member, job);
      }
    }
    if (is_in_order && stated.empty() && previous != nullptr)
      wait_for(*previous, false, member, job);
    if (!member.roles.empty()) previous = &member;
  }
}

void JobSetPolicies::read_success(Job& job) const {
  Fields fields(spec_["successPolicy"], kLenient);
  const bool any = fields["operator"].one_of({"All", "Any"}) == 1;
  const Strings targets = read_targets(fields["targetReplicatedJobs"]);
  for (const Member& member : members_) {
    for (const std::string& name : member.roles) {
      Role& role = *job.find_role(name);
      if (!is_listed(targets, member.name)) {
        if (!is_awaited_by_another(job, role)) role.completion = Completion::kService;
      } else if (any) {
        role.rules.push_back({.when = Trigger::kRoleSucceeded, .then = Action::kSucceed});
      }
    }
  }
}

// Claims that the JobSet would create, as objects of the job and volumes of every role.
void JobSetPolicies::read_claims(Job& job) const {
  for (const Field& policy : spec_["volumeClaimPolicies"].items()) {
    for (const Field& claim : policy["templates"].items()) {
      const std::string name = claim["metadata"]["name"].text().value_or("");
      const Node claim_name = Node::string(name + "-" + job.name);
      add_claim(job, claim_name.text, claim["spec"].node());
      for (Role& role : job.roles) {
        Node& volumes = role.pod.at("spec").at("volumes");
        if (!volumes.is_list()) volumes = Node::list();
        volumes.items.emplace_back().at("name") = Node::string(name);
        volumes.items.back().at("persistentVolumeClaim").at("claimName") = claim_name;
      }
    }
  }
}

}  // namespace covey
