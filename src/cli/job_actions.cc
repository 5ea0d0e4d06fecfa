// wait, cancel, suspend, resume and rm.

#include <unistd.h>

#include "base/backoff.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/group_view.h"
#include "cli/job_input.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/registry.h"

namespace covey {
namespace {

Argument jobs_argument(Strings* jobs) {
  return {"JOB", jobs,
          "Ids, unique prefixes, names (their newest run), `last`, or a sweep's or pipeline's id",
          "", true};
}

Argument json_lines_argument(bool* json) {
  return {"--json", json, "Print each job's status as a line of JSON"};
}

void report(const Json& job, bool json) {
  if (is_final(phase_of(job))) {
    print_remark(closing_message(job, wants_colour(STDERR_FILENO)));
  } else {
    print_remark(
        format("{} ({}) is {}", shown(job, "name"), shown(job, "id"), shown(job, "state")));
  }
  if (json) print_data(dump(job) + "\n");
}

// Unlike a grid, a search makes its jobs as it goes, and is no failure for those that it stops.
bool has_own_outcome(Jobs& jobs, const std::string& id) {
  return is_group_id(id) && !is_plain_grid(jobs.status(id));
}

// The group's own report follows, and says enough of those that did not fail.
void report_member(const Json& job, bool is_summed_up, bool json) {
  if (!is_summed_up || phase_of(job) == Phase::kFailed) {
    report(job, json);
  } else if (json) {
    print_data(dump(job) + "\n");
  }
}

class Wait final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {jobs_argument(&jobs_),
            {"--timeout", &timeout_, "Give up after this long, with exit code 124", "DURATION"},
            json_lines_argument(&json_)};
  }

  int run() override {
    std::optional<Instant> deadline;
    if (timeout_) deadline = now() + duration_argument("--timeout", *timeout_);
    const auto jobs = open_jobs();
    int exit_code = kExitSuccess;
    for (const std::string& id : jobs->resolve_each(jobs_)) {
      const bool is_whole = has_own_outcome(*jobs, id);
      const Json group = is_whole ? jobs->await_end(id, deadline) : Json();
      if (is_whole && !is_final(phase_of(group))) return give_up_on(group);
      for (const std::string& member : jobs->jobs_in({id})) {
        const Json job = jobs->await_end(member, deadline);
        if (!is_final(phase_of(job))) return give_up_on(job);
        report_member(job, is_whole, json_);
        if (!is_whole) exit_code = std::max(exit_code, exit_code_for(job));
      }
      if (is_whole) report(group, json_);
      if (is_whole) exit_code = std::max(exit_code, exit_code_for(group));
    }
    return exit_code;
  }

 private:
  int give_up_on(const Json& job) const {
    print_remark(format("{} {} is still {}", job.value("kind", "job"), shown(job, "id"),
                        shown(job, "state")));
    if (json_) print_data(dump(job) + "\n");
    return kExitWaitTimedOut;
  }

  Strings jobs_;
  std::optional<std::string> timeout_;
  bool json_ = false;
};

class Cancel final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {jobs_argument(&jobs_),
            {"--force", &force_, "Kill at once, without the grace period"},
            json_lines_argument(&json_)};
  }

  int run() override {
    const auto jobs = open_jobs();
    const Strings named = jobs->resolve_each(jobs_);
    for (const std::string& id : named) jobs->begin_cancel(id, force_);
    Strings ids = jobs->jobs_in(named);
    for (const std::string& id : named) {
      if (has_own_outcome(*jobs, id)) ids.push_back(id);
    }
    for (const std::string& id : ids) {
      Json job = jobs->await_end(id, now() + std::chrono::seconds(15));
      if (!is_final(phase_of(job))) {
        print_remark(format(
            "waiting for job {} to stop; `covey logs` says why, and --force waits for nothing",
            id));
        // Without --force, the grace period is the job's own to set.
        job = jobs->await_end(
            id, force_ ? std::optional(now() + std::chrono::minutes(2)) : std::nullopt);
        if (!is_final(phase_of(job)))
          throw Error(
              format(
                  "job {} has been killed, and is still being wound up; `covey wait` waits for it",
                  id),
              kExitUnavailable);
      }
      if (!is_group_id(id)) clear_leftovers({parent_of(job["logs"])}, LeftOutput::kCollect);
      report(job, json_);
    }
    return kExitSuccess;
  }

 private:
  Strings jobs_;
  bool force_ = false;
  bool json_ = false;
};

// Only looks, since asking again would undo a `covey resume` that came in the meantime.
Json await_suspension(ServerClient& server, Json job) {
  // A job may begin one more attempt before its supervisor hears of the suspension.
  constexpr Duration kHearingTime = std::chrono::seconds(2);
  const Json attempt = job["attempt"];
  Instant last_stopping = now();
  for (Backoff pause(std::chrono::milliseconds(1), std::chrono::milliseconds(100));
       phase_of(job) != Phase::kSuspended && !is_final(phase_of(job));) {
    const bool has_moved_on = shown(job, "reason").empty() &&
                              (phase_of(job) == Phase::kQueued || job["attempt"] > attempt);
    if (!has_moved_on) last_stopping = now();
    if (now() > last_stopping + kHearingTime) {
      throw Error(format("job {} was resumed while it was being suspended", shown(job, "id")),
                  kExitUnavailable);
    }
    pause.sleep();
    job = server.call({"GET", "/jobs/" + shown(job, "id")});
  }
  return job;
}

template <bool kSuspends>
class Pause final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {jobs_argument(&jobs_), json_lines_argument(&json_)};
  }

  int run() override {
    const auto jobs = open_jobs();
    Strings ids = jobs->jobs_in(jobs->resolve_each(jobs_));
    const bool is_one = ids.size() == 1;
    std::erase_if(ids, [&](const std::string& id) {
      const Json job = jobs->status(id);
      if (job["queue"].is_null())
        throw Error(format("job {} was started by `covey run`, and has no queue to wait in", id));
      if (is_one && is_final(phase_of(job)))
        throw Error(format("job {} has already ended: it is {}", id, shown(job, "state")));
      return is_final(phase_of(job));
    });
    if (!kSuspends) std::ranges::reverse(ids);
    const auto ask = [&](const std::string& id, const char* action) {
      try {
        return jobs->server().call({"POST", format("/jobs/{}/{}", id, action)});
      } catch (const HttpError& error) {
        Json job = jobs->status(id);
        if (error.status() != 409 || !is_final(phase_of(job))) throw;
        return job;  // It ended meanwhile.
      }
    };
    std::vector<Json> answers;
    for (const std::string& id : ids) answers.push_back(ask(id, kSuspends ? "suspend" : "resume"));
    for (const std::string& id : kSuspends ? ids : Strings()) jobs->insist_on_supervisor(id);
    for (const Json& job : answers)
      report(kSuspends ? await_suspension(jobs->server(), job) : job, json_);
    return kExitSuccess;
  }

 private:
  Strings jobs_;
  bool json_ = false;
};

class Rm final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {jobs_argument(&jobs_),
            {"-f,--force", &force_, "Kill a job that has not ended"},
            {"--output", &with_output_,
             "Also delete the job's results, and its output if Covey made that"}};
  }

  int run() override {
    const auto jobs = open_jobs();
    const Strings named = jobs->resolve_each(jobs_);
    Strings groups;
    std::ranges::copy_if(named, std::back_inserter(groups),
                         [&](const std::string& id) { return has_own_outcome(*jobs, id); });
    for (const std::string& id : groups) {
      if (force_) jobs->begin_cancel(id, true);
      if (is_final(phase_of(jobs->await_end(id, now() + std::chrono::minutes(force_ ? 2 : 0)))))
        continue;
      throw Error(format("{} has not ended; cancel it first, or pass --force", id));
    }
    const Strings ids = jobs->jobs_in(named, "shared");
    for (const std::string& id : force_ ? Strings() : ids) {
      const Phase phase = phase_if_readable(*jobs, id);
      if (is_final(phase)) continue;
      throw Error(format("job {} is still {}; cancel it first, or pass --force", id,
                         is_parked(phase) ? lower(name_of(phase)) : "running"));
    }
    const auto remove = [&](const std::string& id) {
      if (const std::string remark = jobs->remove(id, force_, with_output_); !remark.empty())
        print_remark(remark);
    };
    std::ranges::for_each(ids, remove);
    for (const std::string& group : groups) {
      // Those that it had in common with a pipeline that has just gone.
      std::ranges::for_each(jobs->jobs_in({group}, "shared"), remove);
      remove(group);
    }
    return kExitSuccess;
  }

 private:
  static Phase phase_if_readable(Jobs& jobs, const std::string& id) {
    try {
      return phase_of(jobs.status(id));
    } catch (const Error&) {
      return Phase::kFailed;  // Damaged, and removing it is the cure.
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

const CommandEntry kSuspendCommand{"suspend",
                                   "Stop submitted jobs, and keep them until they are resumed",
                                   "  covey suspend resnet", make_command<Pause<true>>};

const CommandEntry kResumeCommand{"resume", "Put suspended jobs back in their queue",
                                  "  covey resume resnet\n"
                                  "  covey resume $(covey ls -q --state suspended)",
                                  make_command<Pause<false>>};

const CommandEntry kRmCommand{"rm", "Delete jobs' records and logs, keeping what they wrote",
                              "  covey rm last\n"
                              "  covey rm --output $(covey ls -q --state failed)",
                              make_command<Rm>};

}  // namespace covey
