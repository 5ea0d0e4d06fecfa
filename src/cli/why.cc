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

std::string format_verdict(const Json& why) {
  // Another user is told only the cause.
  const std::string reason = shown(why, shown(why, "reason").empty() ? "cause" : "reason");
  return format("{} ({}) is {}{}\n", shown(why, "name"), shown(why, "id"),
                styled_phase(phase_of(why), wants_colour(STDOUT_FILENO)),
                reason.empty() ? "" : ": " + reason);
}

// The first that has failed, or else the first that has not ended. Empty if there is neither.
std::string member_to_explain(const Json& group) {
  if (phase_of(group) == Phase::kSucceeded) return {};
  const Json& members = group.at(group.contains("steps") ? "steps" : "trials");
  for (const bool wants_failed : {true, false}) {
    for (const Json& member : members) {
      if (member["state"].is_null()) continue;
      if (wants_failed ? phase_of(member) == Phase::kFailed : !is_final(phase_of(member)))
        return member["id"];
    }
  }
  return {};
}

class Why final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_), json_argument(&json_)};
  }

  int run() override {
    const auto jobs = open_jobs();
    const std::string named = jobs->resolve(job_);
    std::string id = named;
    while (is_group_id(id)) {
      const Json group = jobs->status(id);
      const std::string member = member_to_explain(group);
      if (member.empty() && json_) print_json(group);
      if (!json_) print_data(format_verdict(group));
      if (member.empty()) return kExitSuccess;
      id = member;
    }
    const Json why = jobs->why(id);
    if (json_) {
      print_json(why);
      return kExitSuccess;
    }
    std::string text = format_verdict(why);
    if (why["waiting"].is_object()) text += format_waiting(why["waiting"]);
    if (!why.contains("who")) text += format_last_failure(jobs->status(shown(why, "id")));
    if (phase_of(why) == Phase::kSuspended)
      text += format("`covey resume {}` puts it back in its queue.\n", named);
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
