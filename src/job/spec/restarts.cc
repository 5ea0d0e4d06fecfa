#include "job/spec/restarts.h"

#include <algorithm>

namespace covey {
namespace {

std::vector<Rule> rules_for_trigger(std::vector<Rule> written, const std::vector<Rule>& of_job,
                                    const Retries& retries, Trigger trigger) {
  written.insert(written.end(), of_job.begin(), of_job.end());
  const Action retry =
      retries.scope == RetryScope::kJob ? Action::kRestartJob : Action::kRestartReplica;
  written.insert(written.end(), {{Trigger::kFailed, retry, retries.on_exit_codes},
                                 {Trigger::kFailed, Action::kFail},
                                 {Trigger::kLost, retry}});
  std::vector<Rule> rules;
  for (Rule& rule : written) {
    if (rule.when != trigger || rule.max == 0) continue;
    if (is_restart(rule.then) && !rule.max) {
      // The job fails once its retries are used up.
      if (retries.max > 0) rules.emplace_back(rule).max = retries.max;
      if (retries.max > 0 && catches_all(rules.back())) break;
      rule.then = Action::kFail;
    }
    rules.push_back(rule);
    if (catches_all(rule)) break;
  }
  return rules;
}

}  // namespace

bool catches_all(const Rule& rule) {
  return rule.exit_codes.empty() && !rule.replica && rule.max.value_or(kUnlimited) == kUnlimited;
}

std::vector<Rule> effective_rules(const Job& job, const Role& role, Trigger trigger) {
  return rules_for_trigger(role.rules, job.rules, job.retries, trigger);
}

bool asks_for_restarts(const std::vector<Rule>& of_role, const std::vector<Rule>& of_job,
                       const Retries& retries) {
  const auto answers = [&](Trigger trigger) {
    return rules_for_trigger(of_role, of_job, retries, trigger);
  };
  return retries.infrastructure > 0 ||
         std::ranges::any_of(answers(Trigger::kFailed), is_restart, &Rule::then) ||
         std::ranges::count(answers(Trigger::kLost), Action::kRestartJob, &Rule::then) > 0;
}

bool is_resumable(const Job& job) {
  if (job.resumable) return *job.resumable;
  return std::ranges::any_of(job.roles, [&](const Role& role) {
    return role.elastic || (role.replicas > 0 && role.completion != Completion::kService &&
                            asks_for_restarts(role.rules, job.rules, job.retries));
  });
}

bool restarts_without_limit(const Job& job) {
  return std::ranges::any_of(job.roles, [&](const Role& role) {
    return role.replicas > 0 &&
           std::ranges::any_of(effective_rules(job, role, Trigger::kFailed), [](const Rule& rule) {
             return is_restart(rule.then) && rule.max == kUnlimited;
           });
  });
}

void limit_restarts(Job& job, int count) {
  const auto share_allowance = [](std::vector<Rule>& rules) {
    for (Rule& rule : rules) {
      const bool after_success =
          rule.when == Trigger::kSucceeded || rule.when == Trigger::kRoleSucceeded;
      if (is_restart(rule.then) && !after_success && rule.max != 0) rule.max.reset();
    }
  };
  job.retries.max = count;
  share_allowance(job.rules);
  for (Role& role : job.roles) share_allowance(role.rules);
}

}  // namespace covey
