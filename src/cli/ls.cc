#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "job/spec/field.h"
#include "job/spec/policy.h"

namespace covey {
namespace {

constexpr int kRowsForPeople = 50;

Strings row_for(const Json& job, bool colour, bool with_queues) {
  const std::string reason = replace_all(shown(job, "reason"), "\n", " ");
  const std::string point =
      !shown(job, "group").starts_with(SearchPlan::kType) ? "" : " " + format_pairs(job["params"]);
  Strings row{shown(job, "id"),
              shown(job, "name") + std::string(first_characters(point, 60)),
              styled_phase(phase_of(job), colour),
              shown(job, "attempt"),
              local_time(shown(job, "createdAt")),
              elapsed_of(job),
              std::string(first_characters(reason, 100))};
  if (with_queues) row.insert(row.begin() + 3, {shown(job, "queue"), shown(job, "owner")});
  return row;
}

class Ls final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {
        {"--state", &state_, "Only jobs in this state, like running or failed", "STATE"},
        {"--name", &query_.name, "Only jobs with this name", "NAME"},
        {"--queue", &query_.queue, "Only jobs of this queue", "NAME"},
        {"--owner,--user", &query_.owner, "Only jobs that this user submitted", "USER"},
        {"--group", &query_.group, "Only the jobs of this sweep or pipeline", "ID"},
        {"-l,--label", &labels_, "Only jobs with this label; may be repeated", "NAME=VALUE"},
        {"--limit", &limit_, "At most this many (the table stops at 50 by default)", "N", false, 1},
        {"-a,--all", &all_, "No limit"},
        {"-q,--quiet", &quiet_, "Print ids only"},
        json_argument(&json_)};
  }

  int run() override {
    Diagnostics diagnostics;
    const Node state = state_ ? Node::plain(*state_) : Node();
    for (const std::string& text : labels_) query_.labels.insert(assignment("--label", text));
    query_.phase = Field(state, "--state", diagnostics).choice<Phase>();
    print_diagnostics(diagnostics);
    if (diagnostics.has_errors()) return kExitBadInput;

    const int limit = limit_.value_or(json_ || quiet_ || all_ ? kUnlimited : kRowsForPeople);
    Json jobs = Json::array();
    bool cut = false;
    open_jobs()->list(query_, limit, [&](const Json& job) {
      cut = std::ssize(jobs) == limit;
      if (!cut) jobs.push_back(job);
      return !cut;
    });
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
      const bool with_queues =
          std::ranges::any_of(jobs, [](const Json& job) { return !job["queue"].is_null(); });
      if (with_queues) rows.front().insert(rows.front().begin() + 3, {"QUEUE", "OWNER"});
      for (const Json& job : jobs) rows.push_back(row_for(job, colour, with_queues));
      print_data(format_table(rows));
    }
  }

  std::optional<std::string> state_;
  JobQuery query_;
  Strings labels_;
  std::optional<int> limit_;
  bool all_ = false;
  bool quiet_ = false;
  bool json_ = false;
};

}  // namespace

const CommandEntry kLsCommand{"ls", "List jobs, newest first",
                              "  covey ls\n"
                              "  covey ls --queue research --state queued\n"
                              "  covey ls --state failed --json",
                              make_command<Ls>};

}  // namespace covey
