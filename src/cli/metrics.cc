#include <algorithm>
#include <cmath>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "runtime/logs/log_gaps.h"

namespace covey {
namespace {

class MetricsCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_),
            {"--sort", &sort_,
             "For a sweep: rank by the lowest value of this metric, not by its goal", "NAME"},
            {"--descending", &descending_, "With --sort: by the highest"},
            {"--csv", &csv_, "For one job: print CSV, which is the default"},
            json_argument(&json_)};
  }

  int run() override {
    if (csv_ && json_) throw Error("give --csv or --json, and not both");
    const auto jobs = open_jobs();
    const std::string id = jobs->resolve(job_);
    if (id.starts_with(PipelinePlan::kType) && is_group_id(id))
      throw Error(format("{0} is a pipeline; `covey status {0}` lists the ids of its steps", id));
    if (is_group_id(id)) {
      compare(*jobs, id);
      return kExitSuccess;
    }
    if (sort_ || descending_)
      throw Error("--sort and --descending are for a sweep, and this is one job");
    const Json job = jobs->status(id);
    jobs->export_metrics(id, json_ ? MetricFormat::kJson : MetricFormat::kCsv);
    tell_of_gap(job, "the metrics");
    if (job["metrics"].empty()) {
      print_remark(
          "the job has reported nothing; a script can print `covey-metrics step=1 loss=0.5`, or "
          "the job file can have a `metrics` pattern for the lines that it prints already");
    }
    return kExitSuccess;
  }

 private:
  static void tell_of_gap(const Json& job, const std::string& whose) {
    if (const std::string gap = describe_metric_gap(job); !gap.empty())
      print_remark(format("gap in {}: {}", whose, gap));
  }

  void compare(Jobs& jobs, const std::string& id) const {
    if (csv_)
      throw Error("--csv is for one job; a sweep's results come as a table, or with --json");
    const Json sweep = sort_ ? jobs.ranking(id, {*sort_, descending_}) : jobs.status(id);
    std::vector<Json> runs;
    std::set<std::string> names;
    for (const Json& trial : sweep["trials"]) {
      Json& run = runs.emplace_back(jobs.status(trial["id"]));
      for (const char* key : {"value", "valueStep", "step", "diverged"}) run[key] = trial[key];
      for (const auto& [name, latest] : run["metrics"].items()) names.insert(name);
    }
    if (sort_ && !names.empty() && !names.contains(*sort_)) {
      throw Error(format("no run has the metric {}; {}", quote(*sort_),
                         suggest(*sort_, Strings(names.begin(), names.end()))));
    }
    print_listing(runs, table_of(runs, names, sweep["goal"]), json_);
    for (const Json& run : runs) tell_of_gap(run, "the metrics of " + shown(run, "id"));
  }

  // After the best value of the goal come the latest values.
  static std::vector<Strings> table_of(const std::vector<Json>& runs,
                                       const std::set<std::string>& names, const Json& goal) {
    std::vector<Strings> rows{{"ID", "STATE", "PARAMS", "STEP"}};
    for (const Json& metric : goal)
      rows.front().push_back("BEST " + printable(metric.get<std::string>()));
    for (const std::string& name : names) rows.front().push_back(printable(name));
    for (const Json& run : runs) {
      Strings& row = rows.emplace_back(Strings{shown(run, "id"), styled_state(run, false),
                                               format_pairs(run["params"]), shown(run, "step")});
      if (!goal.is_null()) row.push_back(shown_metric(run));
      for (const std::string& name : names)
        row.push_back(run["metrics"].contains(name) ? shown_metric(run["metrics"][name]) : "");
    }
    return rows;
  }

  std::string job_;
  std::optional<std::string> sort_;
  bool descending_ = false;
  bool csv_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry kMetricsCommand{
    "metrics", "Export the numbers that a job has reported, or compare a sweep's",
    "  covey metrics last > resnet.csv\n"
    "  covey metrics resnet --json | jq '.[].values.loss'\n"
    "  covey metrics sweep-q6rdjuar --sort loss",
    make_command<MetricsCommand>};

}  // namespace covey
