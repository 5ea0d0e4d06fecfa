#pragma once

// The fields of a job file that make several jobs of it: `sweep`, `steps` and `schedule`.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/enum_names.h"
#include "base/json_fwd.h"
#include "base/time.h"
#include "job/spec/node.h"

namespace covey {

struct SweepParam {
  enum class Kind : uint8_t { kList, kUniform, kLog, kInteger };

  std::string name;
  Strings values;  // Of a list.
  Kind kind = Kind::kList;
  double low = 0;  // Of a range, which has both of its ends.
  double high = 0;
};
constexpr auto names_of(SweepParam::Kind) {
  return enum_names("list", "uniform", "log", "integer");
}

struct Goal {
  std::string metric;
  bool maximizes = false;

  // Lower is better.
  double cost_of(double value) const { return maximizes ? -value : value; }
};

struct EarlyStop {
  int min_steps = 1;
  int factor = 3;
};

enum class SearchMethod : uint8_t { kGrid, kRandom, kOptuna };
constexpr auto names_of(SearchMethod) { return enum_names("grid", "random", "optuna"); }

struct Sweep {
  std::vector<SweepParam> params;
  int parallel = 0;
  SearchMethod method = SearchMethod::kGrid;
  int trials = 0;  // For a grid, 0 is all of it.
  std::optional<int> seed;
  std::optional<Goal> goal;
  std::optional<EarlyStop> early_stop;

  // Its jobs need nothing more once they have been submitted.
  bool is_plain_grid() const { return method == SearchMethod::kGrid && !goal; }
};

// What happens when a run is due and an earlier one has not ended.
enum class Overlap : uint8_t { kSkip, kAllow, kReplace };
constexpr auto names_of(Overlap) { return enum_names("skip", "allow", "replace"); }

struct Schedule {
  std::string cron;
  std::string time_zone;  // Empty: that of the server's machine.
  Overlap overlap = Overlap::kSkip;
  bool paused = false;
  std::optional<Duration> catch_up;  // A run that is later than this is left out.
};

struct PipelineStep {
  std::string name;
  Strings after;
  Node document;  // In Covey's format, as written, and without the pipeline's defaults.
  Place place;    // Of its name.
  std::vector<Place> after_places;
};

void to_json(Json& json, const Goal& value);
void from_json(const Json& json, Goal& value);
void to_json(Json& json, const Sweep& value);
void from_json(const Json& json, Sweep& value);
void to_json(Json& json, const Schedule& value);
void from_json(const Json& json, Schedule& value);

}  // namespace covey
