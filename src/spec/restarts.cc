#include "spec/restarts.h"

namespace covey {

bool catches_all(const Rule& rule) {
  return rule.exit_codes.empty() && !rule.replica && rule.max.value_or(kUnlimited) == kUnlimited;
}

std::vector<Rule> effective_rules(const Job& job, const Role& role, Trigger trigger) {
  std::vector<Rule> written = role.rules;
  written.insert(written.end(), job.rules.begin(), job.rules.end());
  const Action retry =
      job.retries.scope == RetryScope::kJob ? Action::kRestartJob : Action::kRestartReplica;
  written.insert(written.end(), {{Trigger::kFailed, retry, job.retries.on_exit_codes},
                                 {Trigger::kFailed, Action::kFail},
                                 {Trigger::kLost, retry}});
  std::vector<Rule> rules;
  for (Rule& rule : written) {
    if (rule.when != trigger || rule.max == 0) continue;
    if (is_restart(rule.then) && !rule.max) {
      // The job fails once its retries are used up.
      if (job.retries.max > 0) rules.emplace_back(rule).max = job.retries.max;
      if (job.retries.max > 0 && catches_all(rules.back())) break;
      rule.then = Action::kFail;
    }
    rules.push_back(rule);
    if (catches_all(rule)) break;
  }
  return rules;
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
