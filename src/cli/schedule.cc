#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"

namespace covey {
namespace {

class ScheduleCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {{"ACTION", &action_, "list (the default), pause, resume or delete"},
            {"SCHEDULE", &name_, "Its id, or the name of its job"},
            json_argument(&json_)};
  }

  int run() override {
    const std::string action =
        choose_action("schedule", action_.value_or("list"), {"list", "pause", "resume", "delete"});
    if (name_.value_or("").empty() != (action == "list")) {
      throw Error(format("write it like: covey schedule {}{}", action,
                         action == "list" ? "" : " SCHEDULE"));
    }
    const auto jobs = open_jobs();
    if (action == "list") {
      list(jobs->server().call({"GET", "/schedules"}).at("schedules"));
      return kExitSuccess;
    }
    const std::string path = "/schedules/" + url_encode(name_.value_or(""));
    const Json schedule = action == "delete" ? jobs->server().call({"DELETE", path})
                                             : jobs->server().call({"POST", path + "/" + action});
    print_remark(format("{} ({}) {}", shown(schedule, "name"), shown(schedule, "id"),
                        action == "resume"
                            ? "runs next at " + local_time(shown(schedule, "nextRunAt"))
                            : format("is {}d; its runs are left alone", action)));
    if (json_) print_json(schedule);
    return kExitSuccess;
  }

 private:
  void list(const Json& schedules) const {
    std::vector<Strings> rows{{"ID", "NAME", "OWNER", "CRON", "ZONE", "NEXT RUN", "LAST RUN"}};
    for (const Json& schedule : schedules) {
      const Json& last = schedule["lastRun"];
      const std::string problem = shown(last, "problem");
      rows.push_back(
          {shown(schedule, "id"), shown(schedule, "name"), shown(schedule, "owner"),
           shown(schedule, "cron"), shown(schedule, "timeZone"),
           schedule["paused"] == true ? "paused" : local_time(shown(schedule, "nextRunAt")),
           problem.empty() ? shown(last, "id") + " " + shown(last, "outcome")
                           : "refused: " + problem.substr(0, problem.find('\n'))});
    }
    print_listing(schedules, rows, json_);
  }

  std::optional<std::string> action_;
  std::optional<std::string> name_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kScheduleCommand{"schedule",
                                    "List, pause, resume or delete the server's schedules",
                                    "  covey schedule list\n"
                                    "  covey schedule pause nightly",
                                    make_command<ScheduleCommand>};

}  // namespace covey
