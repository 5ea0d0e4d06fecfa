#include <unistd.h>

#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"

namespace covey {
namespace {

std::string format_waiting(const Json& waiting) {
  std::vector<Strings> facts{{"Queue:", shown(waiting, "queue")},
                             {"Needs:", format_amount(waiting["needs"], "nothing")},
                             {"Free:", format_amount(waiting["free"], "nothing")},
                             {"Short:", format_amount(waiting["short"], "nothing")}};
  const auto mention = [](const Json& job) {
    return format("{} ({}, {} in queue {})", shown(job, "id"), shown(job, "name"),
                  shown(job, "owner"), shown(job, "queue"));
  };
  if (waiting["reservedFor"].is_object())
    facts.push_back({"Reserved for:", mention(waiting["reservedFor"])});
  facts.push_back({"Ahead:", counted(waiting["aheadCount"], "job")});
  for (const Json& job : waiting["ahead"]) facts.push_back({"", mention(job)});
  return format_table(facts);
}

// One that the job has got over.
std::string format_last_failure(const Json& job) {
  const Json failures = job.value("failures", Json());
  if (failures.empty() || shown(failures.back(), "message").empty()) return {};
  const Json& last = failures.back();
  const std::string host = shown(last, "host");
  return format("Earlier, in attempt {}{}: {}\n", shown(last, "attempt"),
                host.empty() ? "" : " on " + host, shown(last, "message"));
}

class Why final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_), json_argument(&json_)};
  }

  int run() override {
    const auto jobs = open_jobs();
    const Json why = jobs->why(jobs->resolve(job_));
    if (json_) {
      print_json(why);
      return kExitSuccess;
    }
    // Another user is told only the cause.
    const std::string reason = shown(why, shown(why, "reason").empty() ? "cause" : "reason");
    std::string text = format("{} ({}) is {}{}\n", shown(why, "name"), shown(why, "id"),
                              styled_phase(phase_of(why), wants_colour(STDOUT_FILENO)),
                              reason.empty() ? "" : ": " + reason);
    if (why["waiting"].is_object()) text += format_waiting(why["waiting"]);
    if (!why.contains("who")) text += format_last_failure(jobs->status(shown(why, "id")));
    if (phase_of(why) == Phase::kSuspended)
      text += format("`covey resume {}` puts it back in its queue.\n", shown(why, "id"));
    if (phase_of(why) == Phase::kRunning)
      text += format("If it seems to hang, `covey stacks {}` shows where each rank is.\n",
                     shown(why, "id"));
    print_data(text + format_diagnosis(why));
    return kExitSuccess;
  }

 private:
  std::string job_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kWhyCommand{"why", "Say why a job waits, or why it failed",
                               "  covey why last\n"
                               "  covey why resnet --json",
                               make_command<Why>};

}  // namespace covey
