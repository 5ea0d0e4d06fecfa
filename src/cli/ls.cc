#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "spec/field.h"
#include "store/store.h"

namespace covey {
namespace {

constexpr int kRowsForPeople = 50;

Phase phase_of(const Json& summary) {
  return enum_named<Phase>(summary.value("state", "")).value_or(Phase::kQueued);
}

// "2026-03-01 14:05", in this machine's time zone.
std::string local_time(const std::string& rfc3339) {
  std::tm time{};
  if (strptime(rfc3339.c_str(), "%Y-%m-%dT%H:%M:%S", &time) == nullptr) return rfc3339;
  const std::time_t seconds = timegm(&time);
  localtime_r(&seconds, &time);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &time)};
}

Strings row_for(const Json& job, bool colour) {
  const auto elapsed = std::chrono::duration<double>(job.value("elapsedSeconds", 0.0));
  const std::string reason = printable(replace_all(job.value("reason", ""), "\n", " "));
  return {job.value("id", ""),
          printable(job.value("name", "")),
          styled_phase(phase_of(job), colour),
          std::to_string(job.value("attempt", 0)),
          local_time(job.value("createdAt", "")),
          format_elapsed(std::chrono::duration_cast<Duration>(elapsed)),
          std::string(first_characters(reason, 100))};
}

class Ls final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"--state", &state_, "Only jobs in this state, like running or failed", "STATE"},
        {"--name", &name_, "Only jobs with this name", "NAME"},
        {"--limit", &limit_, "At most this many (the table stops at 50 by default)", "N", false, 1},
        {"-a,--all", &all_, "No limit"},
        {"-q,--quiet", &quiet_, "Print ids only"},
        json_argument(&json_)};
  }

  int run() override {
    Diagnostics diagnostics;
    const Node state = state_ ? Node::plain(*state_) : Node();
    const auto phase = Field(state, "--state", diagnostics).choice<Phase>();
    print_diagnostics(diagnostics);
    if (diagnostics.has_errors()) return kExitBadInput;

    const int limit = limit_.value_or(json_ || quiet_ || all_ ? kUnlimited : kRowsForPeople);
    Json jobs = Json::array();
    bool cut = false;
    Store(default_home())
        .list(
            [&](const Json& job) {
              if ((phase && phase_of(job) != phase) || (name_ && job["name"] != *name_))
                return true;
              cut = std::ssize(jobs) == limit;
              if (!cut) jobs.push_back(job);
              return !cut;
            },
            print_remark);
    print(jobs);
    if (cut && !limit_) print_remark("there are older jobs; --all shows them");
    return kExitSuccess;
  }

 private:
  void print(const Json& jobs) const {
    if (json_) {
      print_json(jobs);
    } else if (quiet_) {
      for (const Json& job : jobs) print_data(job.value("id", "") + "\n");
    } else if (jobs.empty()) {
      print_remark("no jobs");
    } else {
      const bool colour = wants_colour(STDOUT_FILENO);
      std::vector<Strings> rows{{"ID", "NAME", "STATE", "ATTEMPT", "CREATED", "TIME", "REASON"}};
      for (const Json& job : jobs) rows.push_back(row_for(job, colour));
      print_data(format_table(rows));
    }
  }

  std::optional<std::string> state_;
  std::optional<std::string> name_;
  std::optional<int> limit_;
  bool all_ = false;
  bool quiet_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry kLsCommand{"ls", "List jobs, newest first",
                              "  covey ls\n"
                              "  covey ls --state failed --json",
                              make_command<Ls>};

}  // namespace covey
