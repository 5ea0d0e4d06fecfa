#pragma once

// A job's rules and its `retries`, taken together.

#include <vector>

#include "spec/job.h"

namespace covey {

constexpr bool is_restart(Action action) { return action >= Action::kRestartJob; }

// True if the rule leaves nothing of its trigger to the rules after it.
bool catches_all(const Rule& rule);

// What can answer `trigger` in a role, in order: its rules, the job's, and then `retries` said as
// rules. Every restart has its `max`.
std::vector<Rule> effective_rules(const Job& job, const Role& role, Trigger trigger);

// Makes `count` the allowance of the whole job, which the rules with one of their own share too.
void limit_restarts(Job& job, int count);

}  // namespace covey
