#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/job_client.h"
#include "cli/outcome.h"
#include "cli/terminal.h"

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
    Store store(default_home());
    const JobView job = store.load(store.resolve(job_));
    check_filter(job);
    const Outlet outlet = outlet_for(STDOUT_FILENO);
    LogPrinter::Options options{outlet, outlet, json_ ? outlet : outlet_for(STDERR_FILENO)};
    if (raw_ || json_) options.style = raw_ ? LogStyle::kRaw : LogStyle::kJson;
    LogReader reader(job.dir, filter_);
    if (tail_) options.lines_to_skip = seek_tail(reader, static_cast<size_t>(*tail_), options);
    LogPrinter printer(options, write_data);
    const JobClient::Logs logs{reader, printer};
    if (follow_) {
      JobClient(store, job.record.id).await_end(std::nullopt, &logs);
    } else {
      show_logs(logs);
      printer.finish();
    }
    return kExitSuccess;
  }

 private:
  // A filter that can match nothing would look like a job that printed nothing.
  void check_filter(const JobView& job) {
    Strings roles;
    int most_replicas = 0;
    if (filter_.role) filter_.role = lower(*filter_.role);
    for (const RoleCharter& role : job.record.charter.roles) {
      roles.push_back(role.name);
      if (filter_.role.value_or(role.name) == role.name) {
        most_replicas = std::max(most_replicas, role.replicas);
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
    check("rank", filter_.rank, 0, job.record.ranks);
    if (!follow_ || is_final(job.state.phase))
      check("attempt", filter_.attempt, 1, job.state.attempt);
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
    Store store(default_home());
    const std::string id = store.resolve(job_);
    const Outlet errors = outlet_for(STDERR_FILENO);
    LogPrinter::Options options{outlet_for(STDOUT_FILENO), errors, errors};
    LogReader reader(store.dir_of(id), {});
    if (tail_) options.lines_to_skip = seek_tail(reader, static_cast<size_t>(*tail_), options);
    LogPrinter printer(options, write_data);
    const JobClient::Logs logs{reader, printer};
    if (errors.terminal) print_remark(format("attached to {}; Ctrl-C leaves it running", id));
    const JobView job = JobClient(store, id).await_end(std::nullopt, &logs);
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
