#include "job/formats/covey_workflow.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/spec/cron.h"
#include "job/spec/limits.h"
#include "job/spec/search_space.h"

namespace covey {
namespace {

// Doubles hold every whole number up to here.
constexpr double kLargestWholeEnd = 1e15;

std::optional<SweepParam> read_range(const Field& entry) {
  constexpr const char* kForms =
      "write it like [a, b], {uniform: [0, 1]}, {log: [1e-5, 0.1]} or {integer: [2, 8]}";
  const std::vector<Field> forms = entry.entries();
  const auto kind = enum_named<SweepParam::Kind>(forms.size() == 1 ? forms[0].key() : "");
  if (!kind || kind == SweepParam::Kind::kList) {
    entry.error("is neither a list of values nor a range", kForms);
    return std::nullopt;
  }
  const Field& range = forms[0];
  if (range.node().items.size() != 2) {
    range.error("needs its two ends", kForms);
    return std::nullopt;
  }
  std::vector<double> ends;
  const bool is_whole = kind == SweepParam::Kind::kInteger;
  for (const Field& end : range.items()) {
    const auto value = yaml_decimal(replace_all(trim(end.node().text), "_", ""));
    if (!value || !std::isfinite(*value) ||
        (is_whole && (*value != std::floor(*value) || std::abs(*value) > kLargestWholeEnd))) {
      end.expected(is_whole ? "a whole number" : "a number");
    } else if (kind == SweepParam::Kind::kLog && *value <= 0) {
      end.error("must be above zero",
                "give the values themselves, like [1e-5, 0.1], not exponents");
    } else {
      ends.push_back(*value);
    }
  }
  if (ends.size() != 2) return std::nullopt;
  if (ends[0] <= ends[1]) return SweepParam{entry.key(), {}, *kind, ends[0], ends[1]};
  range.error("goes backwards", "put the lower end first");
  return std::nullopt;
}

std::optional<Goal> read_goal(const Field& field) {
  if (!field) return std::nullopt;
  const bool maximizes = static_cast<bool>(field["maximize"]);
  const Field metric = field[maximizes ? "maximize" : "minimize"];
  if (field.node().entries.size() != 1 || !metric) {
    field.error("needs exactly one of `minimize` and `maximize`",
                "write it like {minimize: val_loss}");
    return Goal{};
  }
  Goal goal{std::string(trim(metric.text().value_or(""))), maximizes};
  if (goal.metric.empty() || goal.metric == "step" ||
      goal.metric.find_first_of(" =") != std::string::npos)
    metric.error("cannot be the name of a metric", "a name has no space or '=', and is not `step`");
  return goal;
}

std::optional<EarlyStop> read_early_stop(const Field& field) {
  if (!field) return std::nullopt;
  Fields fields(field);
  return EarlyStop{
      fields.required("minSteps", "no trial is stopped before this step").integer(1).value_or(1),
      fields["factor"].integer(2).value_or(EarlyStop().factor)};
}

}  // namespace

SweepParam read_sweep_param(const Field& entry) {
  if (entry.is_map()) return read_range(entry).value_or(SweepParam{entry.key(), {"1"}});
  SweepParam param{entry.key(), entry.texts()};
  if (!param.values.empty()) return param;
  entry.error("has no values");
  return {entry.key(), {"1"}};
}

Sweep read_sweep(const Field& field) {
  Fields fields(field);
  Sweep sweep{.parallel = fields["parallel"].integer(1).value_or(0)};
  for (const Field& entry : fields.required("params").entries())
    sweep.params.push_back(read_sweep_param(entry));
  const bool has_range = grid_size(sweep) == 0;
  sweep.method = fields["method"].choice<SearchMethod>().value_or(has_range ? SearchMethod::kRandom
                                                                            : SearchMethod::kGrid);
  const bool is_grid = sweep.method == SearchMethod::kGrid;
  if (is_grid && has_range) {
    fields["method"].error("a grid needs a list of values for each parameter",
                           "use `method: random` for ranges");
  }
  const Field trials =
      is_grid ? fields["trials"] : fields.required("trials", "say how many jobs to try");
  sweep.trials = trials.integer(1, kMaxSweepJobs).value_or(is_grid ? 0 : 1);
  sweep.seed = fields["seed"].integer(0);
  sweep.early_stop = read_early_stop(fields["earlyStop"]);
  const bool needs_goal = sweep.early_stop || sweep.method == SearchMethod::kOptuna;
  sweep.goal = read_goal(
      needs_goal ? fields.required("goal", "name the metric to judge by, like {minimize: val_loss}")
                 : fields["goal"]);
  if (trial_count(sweep) > kMaxSweepJobs)
    field.error("makes more than the limit of 100,000 jobs in a sweep");
  return sweep;
}

Json write_sweep(const Sweep& sweep) {
  Json json;
  for (const SweepParam& param : sweep.params) {
    append(json["params"], param.name,
           param.kind == SweepParam::Kind::kList
               ? Json(param.values)
               : Json{{std::string(name_of(param.kind)), {param.low, param.high}}});
  }
  if (sweep.parallel > 0) json["parallel"] = sweep.parallel;
  if (sweep.method != SearchMethod::kGrid) json["method"] = name_of(sweep.method);
  if (sweep.trials > 0) json["trials"] = sweep.trials;
  if (sweep.seed) json["seed"] = *sweep.seed;
  if (sweep.goal)
    json["goal"][sweep.goal->maximizes ? "maximize" : "minimize"] = sweep.goal->metric;
  if (const auto& stop = sweep.early_stop)
    json["earlyStop"] = {{"minSteps", stop->min_steps}, {"factor", stop->factor}};
  return json;
}

void check_schedule(const Schedule& schedule, const Field& cron, const Field& time_zone) {
  try {
    check_time_zone(schedule.time_zone);
  } catch (const Error& error) {
    time_zone.error(error.what());
    return;
  }
  try {
    const Cron trial(schedule.cron, schedule.time_zone);
  } catch (const Error& error) {
    cron.error(error.what(), "\"30 2 * * mon-fri\" is 02:30 on working days");
  }
}

Schedule read_schedule(const Field& field) {
  if (!field.is_map()) {
    Schedule schedule{field.text().value_or("@daily")};
    check_schedule(schedule, field, field);
    return schedule;
  }
  Fields fields(field);
  Schedule schedule{fields.required("cron").text().value_or("@daily"),
                    std::string(trim(fields["timeZone"].text().value_or(""))),
                    fields["overlap"].choice<Overlap>().value_or(Overlap::kSkip),
                    fields["paused"].boolean().value_or(false), fields["catchUp"].duration()};
  check_schedule(schedule, fields["cron"], fields["timeZone"]);
  return schedule;
}

Json write_schedule(const Schedule& schedule) {
  Json json{{"cron", schedule.cron}, {"overlap", name_of(schedule.overlap)}};
  if (!schedule.time_zone.empty()) json["timeZone"] = schedule.time_zone;
  if (schedule.paused) json["paused"] = true;
  if (schedule.catch_up) json["catchUp"] = format_duration(*schedule.catch_up);
  return json;
}

}  // namespace covey
