#include "job/metrics/curves.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"

namespace covey {
namespace {

// Lower goes first. Processes without a rank come after all that have one.
int64_t seniority_of(const Reporter& who) {
  return who.rank ? *who.rank : (int64_t{1} << 32) + who.replica;
}

bool is_lower_point(const CurvePoint& one, const CurvePoint& other) {
  return std::isnan(other.value) ? !std::isnan(one.value) : one.value < other.value;
}

}  // namespace

Spokesman::Turn Spokesman::hear(const Reporter& who) {
  const int64_t seniority = seniority_of(who);
  if (who.attempt <= attempt_ && seniority >= seniority_)
    return seniority == seniority_ ? Turn::kContinues : Turn::kIgnored;
  attempt_ = std::max(attempt_, who.attempt);
  seniority_ = seniority;
  return Turn::kTakesOver;
}

void LatestValues::take(MetricRow& row) {
  std::erase_if(row.reading.values, [&](const auto& value) {
    if (rows_.size() >= kMostMetricNames && !rows_.contains(value.first)) return true;
    if (spokesmen_[value.first].hear(row.who) != Spokesman::Turn::kIgnored)
      rows_[value.first] = {row.at, row.who, {row.reading.step, {value}}};
    return false;
  });
}

void Curves::take(const MetricRow& row) {
  for (const auto& [name, value] : row.reading.values) {
    if (curves_.size() >= kMostMetricNames && !curves_.contains(name)) continue;
    Curve& curve = curves_[name];
    int64_t& step = curve.last_steps[seniority_of(row.who)];
    step = row.reading.step.value_or(step + 1);
    const Spokesman::Turn turn = curve.spokesman.hear(row.who);
    if (turn == Spokesman::Turn::kTakesOver)
      std::erase_if(curve.points, [&](const CurvePoint& point) { return point.step >= step; });
    if (turn != Spokesman::Turn::kIgnored) curve.points.push_back({step, value});
  }
}

Json Curves::finish(size_t most_points) && {
  Json json = Json::object();
  for (auto& [name, curve] : curves_) {
    std::vector<CurvePoint>& points = curve.points;
    if (!std::ranges::is_sorted(points, {}, &CurvePoint::step))
      std::ranges::stable_sort(points, {}, &CurvePoint::step);
    // Of those with one step, the last stays.
    const auto kept = std::unique(points.rbegin(), points.rend(),
                                  [](const auto& a, const auto& b) { return a.step == b.step; });
    points.erase(points.begin(), kept.base());
    const size_t count = points.size();
    Json steps = Json::array();
    Json values = Json::array();
    for (const CurvePoint& point : thinned(std::move(points), most_points)) {
      steps.push_back(point.step);
      values.push_back(number_json(point.value));
    }
    append(json, name,
           {{"count", count}, {"steps", std::move(steps)}, {"values", std::move(values)}});
  }
  return json;
}

std::vector<CurvePoint> thinned(std::vector<CurvePoint> points, size_t most) {
  if (points.size() <= most) return points;
  const auto stretches = static_cast<ptrdiff_t>(most - 2) / 2;
  const auto start_of = [&](ptrdiff_t stretch) {
    return points.begin() + 1 + stretch * (std::ssize(points) - 2) / stretches;
  };
  std::vector<CurvePoint> kept{points.front()};
  for (ptrdiff_t stretch = 0; stretch < stretches; ++stretch) {
    const auto [lowest, highest] =
        std::minmax_element(start_of(stretch), start_of(stretch + 1), is_lower_point);
    kept.push_back(*std::min(lowest, highest));
    if (lowest != highest) kept.push_back(*std::max(lowest, highest));
  }
  kept.push_back(points.back());
  return kept;
}

}  // namespace covey
