#include "job/metrics/goal_progress.h"

#include <algorithm>
#include <cmath>

namespace covey {

bool GoalProgress::take(const MetricRow& row) {
  const auto& values = row.reading.values;
  const auto found =
      std::ranges::find(values, goal_.metric, &std::pair<std::string, double>::first);
  if (found == values.end()) return false;
  int64_t& step = last_steps_[{row.who.rank, row.who.replica}];
  step = row.reading.step.value_or(step + 1);
  const Spokesman::Turn turn = spokesman_.hear(row.who);
  if (turn == Spokesman::Turn::kIgnored) return false;
  // A lower rank replaces all that a higher one said, and a new attempt what it does again.
  const bool is_same_attempt = std::exchange(attempt_, row.who.attempt) == row.who.attempt;
  if (turn == Spokesman::Turn::kTakesOver && best_ && (is_same_attempt || best_->step >= step))
    best_.reset();
  latest_ = {step, found->second};
  if (!has_diverged() && (!best_ || goal_.cost_of(found->second) < goal_.cost_of(best_->value)))
    best_ = latest_;
  return true;
}

bool GoalProgress::has_diverged() const { return latest_ && !std::isfinite(latest_->value); }

std::pair<int, double> trial_order(const Goal& goal, const GoalProgress& progress,
                                   bool has_failed) {
  const std::optional<CurvePoint>& best = progress.best();
  const double cost = best ? goal.cost_of(best->value) : HUGE_VAL;
  return {has_failed || progress.has_diverged() ? 2 : best ? 0 : 1, cost};
}

}  // namespace covey
