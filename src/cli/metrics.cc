#include "cli/commands.h"
#include "cli/jobs.h"

namespace covey {
namespace {

class MetricsCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_),
            {"--csv", &csv_, "Print CSV, which is the default"},
            json_argument(&json_)};
  }

  int run() override {
    if (csv_ && json_) throw Error("give --csv or --json, and not both");
    const auto jobs = open_jobs();
    jobs->export_metrics(jobs->resolve(job_), json_ ? MetricFormat::kJson : MetricFormat::kCsv);
    return kExitSuccess;
  }

 private:
  std::string job_;
  bool csv_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry kMetricsCommand{"metrics", "Export the numbers that a job has reported",
                                   "  covey metrics last > resnet.csv\n"
                                   "  covey metrics resnet --json | jq '.[].values.loss'",
                                   make_command<MetricsCommand>};

}  // namespace covey
