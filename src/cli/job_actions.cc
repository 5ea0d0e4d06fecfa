// wait, cancel and rm.

#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/job_client.h"
#include "cli/job_input.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "os/file.h"
#include "os/system.h"

namespace covey {
namespace {

Argument jobs_argument(Strings* jobs) {
  return {"JOB", jobs, "Ids, unique prefixes, names (their newest run) or `last`", "", true};
}

// All of them first, so that one mistyped name changes nothing.
Strings resolve_all(Store& store, const Strings& references) {
  Strings ids;
  for (const std::string& reference : references) {
    std::string id = store.resolve(reference);
    if (std::ranges::count(ids, id) == 0) ids.push_back(std::move(id));
  }
  return ids;
}

void report(const JobView& job, bool json) {
  print_remark(closing_message(job, wants_colour(STDERR_FILENO)));
  if (json) print_data(dump(status_json(job, now())) + "\n");
}

class Wait final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {jobs_argument(&jobs_),
            {"--timeout", &timeout_, "Give up after this long, with exit code 124", "DURATION"},
            {"--json", &json_, "Print each job's status as a line of JSON"}};
  }

  int run() override {
    std::optional<Instant> deadline;
    if (timeout_) deadline = now() + duration_argument("--timeout", *timeout_);
    Store store(default_home());
    int exit_code = kExitSuccess;
    for (const std::string& id : resolve_all(store, jobs_)) {
      const JobView job = JobClient(store, id).await_end(deadline);
      if (!is_final(job.state.phase)) {
        print_remark(format("job {} is still {}", id, name_of(job.state.phase)));
        if (json_) print_data(dump(status_json(job, now())) + "\n");
        return kExitWaitTimedOut;
      }
      report(job, json_);
      exit_code = std::max(exit_code, exit_code_for(job));
    }
    return exit_code;
  }

 private:
  Strings jobs_;
  std::optional<std::string> timeout_;
  bool json_ = false;
};

class Cancel final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {jobs_argument(&jobs_),
            {"--force", &force_, "Kill at once, without the grace period"},
            {"--json", &json_, "Print each job's status as a line of JSON"}};
  }

  int run() override {
    Store store(default_home());
    CancelRequested request{"by `covey cancel`"};
    if (force_) request.grace = Duration::zero();
    std::vector<JobClient> clients;
    for (const std::string& id : resolve_all(store, jobs_)) {
      clients.emplace_back(store, id).cancel(request);
    }
    for (JobClient& client : clients) report(client.await_end(std::nullopt), json_);
    return kExitSuccess;
  }

 private:
  Strings jobs_;
  bool force_ = false;
  bool json_ = false;
};

class Rm final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {jobs_argument(&jobs_),
            {"-f,--force", &force_, "Kill a job that is still running"},
            {"--output", &with_output_, "Also delete the output directory, if Covey made it"}};
  }

  int run() override {
    Store store(default_home());
    const Strings ids = resolve_all(store, jobs_);
    for (const std::string& id : ids) {
      if (force_ || !is_running(store, id)) continue;
      throw Error(format("job {} is still running; cancel it first, or pass --force", id));
    }
    for (const std::string& id : ids) {
      if (is_running(store, id)) {
        JobClient client(store, id);
        client.cancel({"by `covey rm --force`", Duration::zero()});
        client.await_end(std::nullopt);
      }
      store.remove(id);
      remove_output(store, id);
    }
    return kExitSuccess;
  }

 private:
  static bool is_running(const Store& store, const std::string& id) {
    try {
      return !is_final(store.load(id).state.phase);
    } catch (const Error&) {
      return false;  // Damaged, and removing it is the cure.
    }
  }

  void remove_output(Store& store, const std::string& id) const {
    const std::string output = store.default_output(id);
    if (!exists(output)) return;
    const bool empty = list_directory(output).empty();
    std::string heir;
    if (empty || with_output_) {
      store.list(
          [&](const Json& job) {
            if (job["output"] == output) heir = job.value("id", "");
            return heir.empty();
          },
          [](const std::string&) {});
    }
    if (heir.empty() && (empty || with_output_)) {
      remove_tree(output);
    } else if (!empty) {
      print_remark(format("kept the output of {} in {}{}", id, output,
                          heir.empty() ? "" : format(", which job {} uses", heir)));
    }
  }

  Strings jobs_;
  bool force_ = false;
  bool with_output_ = false;
};

}  // namespace

const CommandEntry kWaitCommand{"wait", "Wait for jobs to end; exit 0 if all succeeded",
                                "  covey wait last\n"
                                "  covey wait resnet --timeout 1h",
                                make_command<Wait>};

const CommandEntry kCancelCommand{"cancel", "Stop jobs, and return once their processes are gone",
                                  "  covey cancel last\n"
                                  "  covey cancel --force $(covey ls -q --state running)",
                                  make_command<Cancel>};

const CommandEntry kRmCommand{"rm", "Delete jobs' records and logs, keeping their output",
                              "  covey rm last\n"
                              "  covey rm --output $(covey ls -q --state failed)",
                              make_command<Rm>};

}  // namespace covey
