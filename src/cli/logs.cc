#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/group_follower.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "targets/remote/attendant.h"

namespace covey {
namespace {

void write_data(int fd, std::string_view text) {
  if (fd == STDOUT_FILENO) {
    print_data(text);
  } else {
    write_all(fd, text);
  }
}

class Logs final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_),
            {"-f,--follow", &follow_, "Keep printing until the job ends"},
            {"--role", &filter_.role, "Only this role", "NAME"},
            {"--replica", &filter_.replica, "Only replicas with this index", "N"},
            {"--rank", &filter_.rank, "Only this rank", "N"},
            {"--attempt", &filter_.attempt, "Only this attempt (default: all)", "N", false, 1},
            {"--tail", &tail_, "Only the last N lines", "N"},
            {"--raw", &raw_, "The bytes as they were written, with no labels"},
            {"--json", &json_, "Print one JSON object for each line"}};
  }

  int run() override {
    if (raw_ && (json_ || tail_)) throw Error("--raw does not go with --json or --tail");
    const auto jobs = open_jobs();
    const std::string id = jobs->resolve(job_);
    if (!is_group_id(id)) check_filter(jobs->status(id));
    const Outlet outlet = outlet_for(STDOUT_FILENO);
    LogPrinter::Options options{outlet, outlet, json_ ? outlet : outlet_for(STDERR_FILENO)};
    if (raw_ || json_) options.style = raw_ ? LogStyle::kRaw : LogStyle::kJson;
    const LogShowing showing{filter_, tail_, follow_, options, write_data};
    if (is_group_id(id)) {
      show_group_logs(*jobs, id, showing);
    } else {
      jobs->show_logs(id, showing);
    }
    return kExitSuccess;
  }

 private:
  // A filter that can match nothing would look like a job that printed nothing.
  void check_filter(const Json& job) {
    Strings roles;
    int most_replicas = 0;
    if (filter_.role) filter_.role = lower(*filter_.role);
    for (const Json& replica : job["replicas"]) {
      if (replica["replica"] == 0) roles.push_back(replica["role"]);
      if (filter_.role.value_or(roles.back()) == roles.back()) {
        most_replicas = std::max(most_replicas, replica.value("replica", 0) + 1);
      }
    }
    if (filter_.role && std::ranges::count(roles, *filter_.role) == 0) {
      throw Error(format("the job has no role {}; {}", quote(*filter_.role),
                         suggest(*filter_.role, roles)));
    }
    const auto check = [](const char* what, std::optional<int> asked, int first, int count) {
      if (asked.value_or(first - 1) < first + count) return;
      throw Error(count == 0 ? format("the job has no {}s", what)
                             : format("the job has no {} {}: they run from {} to {}", what,
                                      asked.value_or(0), first, first + count - 1));
    };
    check("replica", filter_.replica, 0, most_replicas);
    check("rank", filter_.rank, 0, job["ranks"]);
    if (!follow_ || is_final(phase_of(job))) check("attempt", filter_.attempt, 1, job["attempt"]);
  }

  std::string job_;
  LogFilter filter_;
  std::optional<int> tail_;
  bool follow_ = false;
  bool raw_ = false;
  bool json_ = false;
};

class Attach final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_), {"--tail", &tail_, "Start with the last N lines, not all", "N"}};
  }

  int run() override {
    const auto jobs = open_jobs();
    const std::string id = jobs->resolve(job_);
    const Attendant for_a_deputy_that_has_to_sign_in(id);
    const Outlet errors = outlet_for(STDERR_FILENO);
    if (errors.terminal) print_remark(format("attached to {}; Ctrl-C leaves it running", id));
    if (is_group_id(id)) return follow_to_end(*jobs, id, tail_);
    if (const Json why = jobs->why(id); is_parked(phase_of(why)) && !shown(why, "reason").empty()) {
      print_remark(format("it is {}: {}", lower(shown(why, "state")), shown(why, "reason")));
    }
    jobs->show_logs(id, {{}, tail_, true, {outlet_for(STDOUT_FILENO), errors, errors}, write_data});
    const Json job = jobs->await_end(id, std::nullopt);
    print_remark(closing_message(job, errors.colour));
    return exit_code_for(job);
  }

 private:
  std::string job_;
  std::optional<int> tail_;
};

}  // namespace

const CommandEntry kLogsCommand{"logs", "Print a job's output",
                                "  covey logs last --rank 0 --tail 20\n"
                                "  covey logs resnet -f --role worker\n"
                                "  covey logs last --attempt 1",
                                make_command<Logs>};

const CommandEntry kAttachCommand{
    "attach", "Follow a job as `run` does and exit as it did; Ctrl-C leaves it running",
    "  covey attach last\n"
    "  covey attach resnet --tail 10",
    make_command<Attach>};

}  // namespace covey
