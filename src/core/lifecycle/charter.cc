#include "core/lifecycle/charter.h"

#include <algorithm>

#include "base/json.h"
#include "job/spec/restarts.h"

namespace covey {

Charter charter_of(const Job& job) {
  Charter charter{.retries = job.retries,
                  .rules = job.rules,
                  .success = job.success,
                  .timeout = job.timeout,
                  .start_timeout = job.start_timeout,
                  .grace_period = job.grace_period,
                  .stall_timeout = job.stall_timeout,
                  .metrics = job.metrics,
                  .resumable = is_resumable(job)};
  if (const Role* role = job.elastic_role()) {
    charter.elastic = {static_cast<size_t>(role - job.roles.data()), role->elastic.value().min,
                       role->elastic.value().max, role->replicas};
  }
  for (const Role& role : job.roles) {
    charter.roles.push_back(
        {role.name, role.replicas, role.completion.value_or(Completion::kRequired),
         role.min_succeeded.value_or(role.replicas), role.depends_on, role.rules, role.ready_port});
  }
  return charter;
}

COVEY_JSON_ENUM(Completion)
COVEY_JSON_ENUM(Milestone)
COVEY_JSON_ENUM(RetryScope)
COVEY_JSON_ENUM(Trigger)
COVEY_JSON_ENUM(Action)
COVEY_JSON_MEMBERS(Dependency, role, until)
COVEY_JSON_MEMBERS(ExitCodeRange, first, last)
COVEY_JSON_MEMBERS(Retries, max, scope, on_exit_codes, backoff, infrastructure)
COVEY_JSON_MEMBERS(Rule, when, then, exit_codes, replica, max, after)
COVEY_JSON_MEMBERS(SuccessPolicy, after, at_least, lets_finish)
COVEY_JSON_MEMBERS(RoleCharter, name, replicas, completion, min_succeeded, depends_on, rules,
                   ready_port)
COVEY_JSON_MEMBERS(ElasticRole, role, min, max, initial)

namespace charter_members {
COVEY_JSON_MEMBERS(Charter, roles, retries, rules, success, timeout, start_timeout, grace_period,
                   stall_timeout, elastic, trainers, metrics, resumable)
}  // namespace charter_members

void to_json(Json& json, const Charter& value) { charter_members::to_json(json, value); }

void from_json(const Json& json, Charter& value) {
  charter_members::from_json(json, value);
  if (json.contains("resumable")) return;
  // It was stored before jobs could say, and so has the default.
  value.resumable = value.elastic || std::ranges::any_of(value.roles, [&](const RoleCharter& role) {
                      return role.replicas > 0 && role.completion != Completion::kService &&
                             asks_for_restarts(role.rules, value.rules, value.retries);
                    });
}

}  // namespace covey
