// stacks and scale.

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "core/diagnosis/stacks.h"

namespace covey {
namespace {

class StacksCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_), json_argument(&json_)};
  }

  int run() override {
    const auto jobs = open_jobs();
    const Json stacks = jobs->stacks(jobs->resolve(job_));
    if (json_) {
      print_json(stacks);
      return kExitSuccess;
    }
    std::vector<StackGroup> groups;
    for (const Json& group : stacks.at("groups")) {
      groups.emplace_back(group.get<StackGroup>()).is_odd = group.at("odd");
    }
    if (groups.empty()) print_remark("none of its processes is running just now");
    for (const std::string& line : format_stacks(groups)) print_data(printable(line) + "\n");
    return kExitSuccess;
  }

 private:
  std::string job_;
  bool json_ = false;
};

class ScaleCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_),
            {"ROLE=N", &size_, "The elastic role and its replicas, or the number alone", "", true},
            json_argument(&json_)};
  }

  int run() override {
    const size_t number = size_.find('=') + 1;
    const std::optional<int64_t> replicas = parse_integer(size_.substr(number));
    if (!replicas || *replicas < 0 || *replicas > kUnlimited) {
      throw Error("expected a size like worker=6, and found " + quote(size_));
    }
    const auto jobs = open_jobs();
    const Json job = jobs->scale(jobs->resolve(job_), size_.substr(0, number > 0 ? number - 1 : 0),
                                 static_cast<int>(*replicas));
    print_remark(format("{} ({}) goes to {} of {}, as far as there is room", shown(job, "name"),
                        shown(job, "id"), counted(*replicas, "replica"),
                        shown(job["elastic"], "role")));
    if (json_) print_json(job);
    return kExitSuccess;
  }

 private:
  std::string job_;
  std::string size_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kStacksCommand{"stacks", "Show where a running job's Python processes are",
                                  "  covey stacks last\n"
                                  "  covey stacks resnet --json",
                                  make_command<StacksCommand>};

const CommandEntry kScaleCommand{"scale", "Change the size of a running job's elastic role",
                                 "  covey scale resnet worker=6", make_command<ScaleCommand>};

}  // namespace covey
