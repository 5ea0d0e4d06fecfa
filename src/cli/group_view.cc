#include "cli/group_view.h"

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"

namespace covey {
namespace {

std::string describe_best(const Json& best) {
  return format("{}, with {} at {}", shown(best, "id"), shown_metric(best),
                format_pairs(best["params"]));
}

}  // namespace

std::string format_group_members(const Json& group, bool colour, size_t most) {
  if (group.contains("steps")) {
    std::vector<Strings> rows{{"STEP", "ID", "STATE", "TIME", "REASON"}};
    for (const Json& step : group["steps"]) {
      std::string note = replace_all(shown(step, "reason"), "\n", " ");
      if (step.value("best", Json()).is_object()) note = "best: " + describe_best(step["best"]);
      if (step["reused"] == true) note = "from an earlier run";
      rows.push_back({shown(step, "name"), shown(step, "id"),
                      step["state"].is_null() ? "Removed" : styled_state(step, colour),
                      elapsed_of(step), std::string(first_characters(note, 100))});
    }
    return format_table(rows);
  }
  std::vector<Strings> rows{{"ID", "STATE", "STEP", "BEST", "PARAMS"}};
  for (const Json& trial : group["trials"]) {
    if (rows.size() > most) {
      rows.push_back({"..."});
      break;
    }
    rows.push_back({shown(trial, "id"), styled_state(trial, colour), shown(trial, "step"),
                    shown_metric(trial), format_pairs(trial["params"])});
  }
  for (Strings& row : rows) {
    if (group["goal"].is_null() && row.size() > 3) row.erase(row.begin() + 3);
  }
  return format_table(rows);
}

std::string group_advice(const Json& group) {
  const std::string id = shown(group, "id");
  if (group.value("best", Json()).is_object())
    return format("The best is {}; `covey cp {}` copies its files.", describe_best(group["best"]),
                  id);
  if (!group.contains("steps")) return {};
  if (phase_of(group) == Phase::kSucceeded)
    return format("`covey cp {}` copies the files of its steps.", id);
  return format("`covey rerun {}` goes on from there, and with --current-code takes your edits.",
                id);
}

bool is_plain_grid(const Json& group) {
  return group.value("method", "") == "grid" && group["goal"].is_null() &&
         group["planned"] == group["trials"].size();
}

}  // namespace covey
