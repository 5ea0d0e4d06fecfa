#pragma once

// A job's rules and its `retries`, taken together.

#include <vector>

#include "job/spec/job.h"

namespace covey {

constexpr bool is_restart(Action action) { return action >= Action::kRestartJob; }

// True if the rule leaves nothing of its trigger to the rules after it.
bool catches_all(const Rule& rule);

// What can answer `trigger` in a role, in order: its rules, the job's, and then `retries` said as
// rules. Every restart has its `max`.
std::vector<Rule> effective_rules(const Job& job, const Role& role, Trigger trigger);

// Whether these rules and retries start a role's processes again when they fail, or the whole job
// when they are lost. Replacing one lost pod is not counted: some systems do that unasked.
bool asks_for_restarts(const std::vector<Rule>& of_role, const std::vector<Rule>& of_job,
                       const Retries& retries);

// Whether the command picks up from its own checkpoints, so that Covey may stop it and start it
// again. Unless the job says, that is so if it is elastic, or asks for restarts of a role that is
// not a service.
bool is_resumable(const Job& job);

bool restarts_without_limit(const Job& job);

// Makes `count` the allowance of the whole job, which the rules with one of their own share too.
void limit_restarts(Job& job, int count);

}  // namespace covey
