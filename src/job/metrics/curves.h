#pragma once

// What a job's readings come to. Where several processes report one name, the lowest rank counts.

#include <map>
#include <string>
#include <vector>

#include "job/metrics/reading.h"

namespace covey {

inline constexpr size_t kMostMetricNames = 500;

// Whose readings of one name count.
class Spokesman {
 public:
  enum class Turn : uint8_t { kIgnored, kContinues, kTakesOver };
  Turn hear(const Reporter& who);

 private:
  int attempt_ = -1;
  int64_t seniority_ = 0;
};

class LatestValues {
 public:
  // Removes from `row` the names that are past the limit.
  void take(MetricRow& row);

  // A row for each name.
  const std::map<std::string, MetricRow>& rows() const { return rows_; }

 private:
  std::map<std::string, MetricRow> rows_;
  std::map<std::string, Spokesman> spokesmen_;
};

struct CurvePoint {
  int64_t step = 0;
  double value = 0;
  bool operator==(const CurvePoint&) const = default;
};

class Curves {
 public:
  // A reading without a step comes one after its process's last. A later attempt that goes back to
  // a checkpoint replaces the steps from there on.
  void take(const MetricRow& row);

  // By name: `steps` in rising order, their `values`, and the `count` before thinning.
  Json finish(size_t most_points) &&;

 private:
  struct Curve {
    Spokesman spokesman;
    std::map<int64_t, int64_t> last_steps;
    std::vector<CurvePoint> points;
  };
  std::map<std::string, Curve> curves_;
};

// Keeps both ends, and the lowest and highest of each stretch, so that no spike is lost. NaN counts
// as highest. `most` is at least 4.
std::vector<CurvePoint> thinned(std::vector<CurvePoint> points, size_t most);

}  // namespace covey
