#include "job/formats/covey_policy.h"

#include "base/format.h"
#include "base/json.h"

namespace covey {
namespace {

std::optional<int> read_allowance(const Field& field) {
  if (equal_ignoring_case(field.node().text, "unlimited")) return kUnlimited;
  return field.integer(0);
}

Json write_allowance(int count) { return count == kUnlimited ? Json("unlimited") : Json(count); }

ExitCodes read_exit_codes(const Field& field) {
  ExitCodes codes;
  for (const Field& item : field.one_or_more()) {
    const Strings ends = split(item.node().text, '-');
    const auto code = [](const std::string& text) { return parse_integer(trim(text)).value_or(0); };
    if (ends.empty() || ends.size() > 2 || code(ends.front()) < 1 || code(ends.back()) > 255 ||
        code(ends.front()) > code(ends.back())) {
      item.expected("an exit code from 1 to 255, or a range like 128-255",
                    "signal N counts as 128+N");
      continue;
    }
    codes.push_back({static_cast<int>(code(ends.front())), static_cast<int>(code(ends.back()))});
  }
  return codes;
}

Json write_exit_codes(const ExitCodes& codes) {
  Json list = Json::array();
  for (const auto& [first, last] : codes) {
    list.push_back(first == last ? Json(first) : Json(format("{}-{}", first, last)));
  }
  return list;
}

Rule read_rule(const Field& field) {
  Fields fields(field);
  fields.redirect({"on", "event"}, "did you mean 'when'?");
  fields.redirect({"do", "action"}, "did you mean 'then'?");
  Rule rule{.when = fields.required("when").choice<Trigger>().value_or(Trigger::kFailed),
            .then = fields.required("then").choice<Action>().value_or(Action::kFail),
            .exit_codes = read_exit_codes(fields["exitCodes"]),
            .replica = fields["replica"].integer(0),
            .max = read_allowance(fields["max"]),
            .after = fields["after"].duration().value_or(Duration::zero())};
  if (rule.when != Trigger::kFailed && !rule.exit_codes.empty()) {
    fields["exitCodes"].error("only goes with `when: failed`");
  }
  if (rule.when == Trigger::kPending && rule.after == Duration::zero()) {
    field.error("`when: pending` needs `after`", "say how long a replica may take to start");
  }
  return rule;
}

}  // namespace

Retries read_retries(const Field& field) {
  if (!field.is_map()) return {.max = read_allowance(field).value_or(0)};
  Fields fields(field);
  Retries retries{.max = read_allowance(fields["max"]).value_or(0),
                  .scope = fields["scope"].choice<RetryScope>().value_or(RetryScope::kJob),
                  .on_exit_codes = read_exit_codes(fields["onExitCodes"]),
                  .backoff = fields["backoff"].duration().value_or(kDefaultBackoff),
                  .infrastructure = read_allowance(fields["infrastructure"]).value_or(0)};
  if (!fields["max"] && (fields["scope"] || fields["onExitCodes"])) {
    field.warning("has no `max`, so a failed process is not retried");
  }
  return retries;
}

std::vector<Rule> read_rules(const Field& field) {
  std::vector<Rule> rules;
  for (const Field& item : field.items()) rules.push_back(read_rule(item));
  return rules;
}

SuccessPolicy read_success(const Field& field) {
  Fields fields(field);
  return {.after = fields["after"].integer(1).value_or(0),
          .at_least = fields["atLeast"].integer(1).value_or(0),
          .lets_finish = fields["letFinish"].boolean().value_or(false)};
}

Json write_retries(const Retries& retries) {
  Json json{{"max", write_allowance(retries.max)}};
  if (retries.scope != RetryScope::kJob) json["scope"] = name_of(retries.scope);
  if (!retries.on_exit_codes.empty()) json["onExitCodes"] = write_exit_codes(retries.on_exit_codes);
  if (retries.backoff != kDefaultBackoff) json["backoff"] = format_duration(retries.backoff);
  if (retries.infrastructure > 0) json["infrastructure"] = write_allowance(retries.infrastructure);
  if (json.size() > 1) return json;
  return retries.max == 0 ? Json() : json["max"];
}

Json write_rules(const std::vector<Rule>& rules) {
  Json list;
  for (const Rule& rule : rules) {
    Json json{{"when", name_of(rule.when)}};
    if (!rule.exit_codes.empty()) json["exitCodes"] = write_exit_codes(rule.exit_codes);
    if (rule.replica) json["replica"] = *rule.replica;
    json["then"] = name_of(rule.then);
    if (rule.max) json["max"] = write_allowance(*rule.max);
    if (rule.after > Duration::zero()) json["after"] = format_duration(rule.after);
    list.push_back(std::move(json));
  }
  return list;
}

Json write_success(const SuccessPolicy& success) {
  Json json;
  if (success.after > 0) json["after"] = success.after;
  if (success.at_least > 0) json["atLeast"] = success.at_least;
  if (success.lets_finish) json["letFinish"] = true;
  return json;
}

}  // namespace covey
