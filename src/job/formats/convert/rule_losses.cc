#include "job/formats/convert/rule_losses.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "job/spec/restarts.h"

namespace covey {
namespace {

// Like "restartReplica (max 3), then fail".
std::string answer_to(const std::vector<Rule>& rules, int exit_code) {
  Strings steps;
  for (Rule rule : rules) {
    const auto covers = [&](const ExitCodeRange& range) {
      return range.first <= exit_code && exit_code <= range.last;
    };
    if (!rule.exit_codes.empty() && std::ranges::none_of(rule.exit_codes, covers)) continue;
    std::string& step = steps.emplace_back(name_of(rule.then));
    if (rule.replica) step += format(" for replica {}", *rule.replica);
    if (rule.after > Duration::zero()) step += " after " + format_duration(rule.after);
    if (rule.max == kUnlimited && is_restart(rule.then)) step += " without limit";
    if (rule.max.value_or(kUnlimited) != kUnlimited) step += format(" (max {})", *rule.max);
    rule.exit_codes.clear();
    if (catches_all(rule)) break;
  }
  return steps.empty() ? "nothing" : join(steps, ", then ");
}

// The first difference. Empty if there is none.
std::string compare(const std::vector<Rule>& before, const std::vector<Rule>& after) {
  // An answer can change only where a range starts or ends.
  std::set<int> codes;
  for (const std::vector<Rule>* rules : {&before, &after}) {
    for (const Rule& rule : *rules) {
      for (const auto& [first, last] : rule.exit_codes) codes.insert({first, last + 1});
    }
  }
  const bool by_code = !codes.empty();
  codes.insert(1);
  codes.erase(codes.upper_bound(255), codes.end());
  for (const int code : codes) {
    const std::string was = answer_to(before, code);
    const std::string becomes = answer_to(after, code);
    if (was == becomes) continue;
    return format("when {}{}, '{}' becomes '{}'", name_of(before.front().when),
                  by_code ? format(" with code {}", code) : "", was, becomes);
  }
  return {};
}

// Then its success ends the job with no rule to say so.
bool decides_alone(const Job& job, const Role& role) {
  return std::ranges::all_of(job.roles, [&](const Role& other) {
    const bool required = other.completion.value_or(Completion::kRequired) == Completion::kRequired;
    return required == (&other == &role);
  });
}

}  // namespace

Strings find_rule_losses(const Job& original, const Job& read_back, std::string_view format_name) {
  std::map<std::string, Strings> roles_by_difference;
  bool has_rules = !original.rules.empty();
  for (const Role& role : original.roles) {
    has_rules = has_rules || !role.rules.empty();
    const Role* copy = read_back.find_role(role.name);
    if (copy == nullptr) continue;
    bool failures_differ = false;
    for (const Trigger trigger : {Trigger::kFailed, Trigger::kLost, Trigger::kSucceeded,
                                  Trigger::kRoleSucceeded, Trigger::kPending}) {
      const std::vector<Rule> before = effective_rules(original, role, trigger);
      // A lost replica mostly fares as a failed one, and would only repeat the line.
      if (before.empty() || (trigger == Trigger::kLost && failures_differ)) continue;
      if (trigger == Trigger::kRoleSucceeded && before.front().then == Action::kSucceed &&
          decides_alone(read_back, *copy)) {
        continue;
      }
      const std::string difference = compare(before, effective_rules(read_back, *copy, trigger));
      failures_differ = !difference.empty();
      if (!difference.empty()) roles_by_difference[difference].push_back(role.name);
    }
  }
  Strings losses;
  for (const auto& [difference, roles] : roles_by_difference) {
    losses.push_back(format("{} cannot say {} for {}: {}", format_name,
                            has_rules ? "retries and rules" : "retries", join(roles, ", "),
                            difference));
  }
  return losses;
}

}  // namespace covey
