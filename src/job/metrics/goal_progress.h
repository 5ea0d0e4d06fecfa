#pragma once

// How a job is doing by one metric, and the one order in which a sweep's trials are ranked.

#include <map>
#include <optional>

#include "job/metrics/curves.h"
#include "job/spec/workflow.h"

namespace covey {

class GoalProgress {
 public:
  explicit GoalProgress(Goal goal) : goal_(std::move(goal)) {}

  // False if the row has nothing for the goal. Readings count as they do for a curve.
  bool take(const MetricRow& row);

  // Of the finite values.
  const std::optional<CurvePoint>& best() const { return best_; }
  const std::optional<CurvePoint>& latest() const { return latest_; }
  bool has_diverged() const;

 private:
  Goal goal_;
  Spokesman spokesman_;
  std::map<std::pair<std::optional<int>, int>, int64_t> last_steps_;  // By rank and replica.
  int attempt_ = 0;
  std::optional<CurvePoint> best_;
  std::optional<CurvePoint> latest_;
};

// Lower goes first: trials with a value, then those with none yet, then the failed and diverged.
std::pair<int, double> trial_order(const Goal& goal, const GoalProgress& progress, bool has_failed);

}  // namespace covey
