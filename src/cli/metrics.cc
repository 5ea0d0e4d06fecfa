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
            {"--sort", &sort_, "For a sweep: lowest first by this metric", "NAME"},
            {"--descending", &descending_, "With --sort: highest first"},
            {"--csv", &csv_, "For one job: print CSV, which is the default"},
            json_argument(&json_)};
  }

  int run() override {
    if (csv_ && json_) throw Error("give --csv or --json, and not both");
    const auto jobs = open_jobs();
    Strings ids = jobs->resolve_all({job_});
    std::ranges::reverse(ids);
    std::vector<Json> runs;
    for (const std::string& id : ids) runs.push_back(jobs->status(id));
    if (runs.front()["group"] == job_) {
      compare(std::move(runs));
      return kExitSuccess;
    }
    if (sort_ || descending_)
      throw Error("--sort and --descending are for a sweep, and this is one job");
    jobs->export_metrics(ids.front(), json_ ? MetricFormat::kJson : MetricFormat::kCsv);
    tell_of_gap(runs.front(), "the metrics");
    if (runs.front()["metrics"].empty()) {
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

  void compare(std::vector<Json> runs) const {
    if (csv_)
      throw Error("--csv is for one job; a sweep's results come as a table, or with --json");
    std::set<std::string> names;
    for (const Json& run : runs) {
      for (const auto& [name, latest] : run["metrics"].items()) names.insert(name);
    }
    if (sort_) sort_by(*sort_, {names.begin(), names.end()}, runs);
    std::vector<Strings> rows{{"ID", "STATE", "PARAMS"}};
    for (const std::string& name : names) rows.front().push_back(printable(name));
    for (const Json& run : runs) {
      rows.push_back({shown(run, "id"), shown(run, "state"), format_pairs(run["params"])});
      for (const std::string& name : names)
        rows.back().push_back(run["metrics"].contains(name) ? shown_metric(run["metrics"][name])
                                                            : "");
    }
    print_listing(runs, rows, json_);
    for (const Json& run : runs) tell_of_gap(run, "the metrics of " + shown(run, "id"));
  }

  // A run with no number comes last either way.
  void sort_by(const std::string& name, const Strings& names, std::vector<Json>& runs) const {
    if (!names.empty() && std::ranges::count(names, name) == 0)
      throw Error(format("no run has the metric {}; {}", quote(name), suggest(name, names)));
    std::ranges::stable_sort(runs, {}, [&](const Json& run) {
      const Json value = run["metrics"].value(name, Json::object()).value("value", Json());
      return value.is_number() ? (descending_ ? -1 : 1) * value.get<double>() : HUGE_VAL;
    });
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
