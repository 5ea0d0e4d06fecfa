#include <unistd.h>

#include <map>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "os/system.h"
#include "store/store.h"

namespace covey {
namespace {

constexpr size_t kMostReplicasListed = 32;

std::string format_replicas(const JobView& job) {
  std::vector<Strings> rows{{"REPLICA", "STATE", "ATTEMPT", "HOST", "PIDS"}};
  for (size_t role = 0; role < job.state.roles.size(); ++role) {
    const std::string& name = job.record.charter.roles.at(role).name;
    const std::vector<ReplicaState>& replicas = job.state.roles[role].replicas;
    std::map<std::string_view, int> counts;
    for (int index = 0; const ReplicaState& replica : replicas) {
      ++counts[replica_status(replica)];
      if (replicas.size() > kMostReplicasListed) continue;
      Strings pids;
      for (const int pid : replica.pids) pids.push_back(std::to_string(pid));
      rows.push_back({format("{}-{}", name, index++), std::string(replica_status(replica)),
                      replica.attempt > 0 ? std::to_string(replica.attempt) : "", replica.host,
                      is_live(replica.stage) ? join(pids, " ") : ""});
    }
    if (replicas.size() <= kMostReplicasListed) continue;
    for (const auto& [status, count] : counts) {
      rows.push_back({format("{} x {}", name, count), std::string(status)});
    }
  }
  return format_table(rows);
}

std::string format_status(const JobView& job, bool colour) {
  const State& state = job.state;
  std::vector<Strings> facts{{"Job:", format("{} ({})", printable(job.record.name), job.record.id)},
                             {"State:", styled_phase(state.phase, colour)}};
  if (const std::string reason = reason_of(state); !reason.empty()) {
    facts.push_back({"Reason:", reason});
  }
  facts.push_back({"Attempt:", std::to_string(state.attempt)});
  facts.push_back({"Framework:", job.record.framework});
  if (state.started) {
    facts.push_back({"Started:", format_instant(*state.started)});
    facts.push_back({"Time:", format_elapsed(state.ended.value_or(now()) - *state.started)});
  }
  if (!job.record.file.empty()) facts.push_back({"File:", printable(job.record.file)});
  facts.push_back({"Output:", printable(job.record.output)});
  facts.push_back({"Logs:", printable(job.dir.logs())});
  std::string text = format_table(facts) + "\n" + format_replicas(job);
  if (state.failures.size() > (fatal_failure(state) != nullptr ? 1 : 0)) {
    text += "\nFailures:\n";
    for (const Failure& failure : state.failures) {
      text += format("  attempt {}: {}\n", failure.who.attempt, describe(failure));
    }
  }
  if (const Failure* failure = fatal_failure(state);
      failure != nullptr && !failure->lines.empty()) {
    text += "\n" + format_last_lines(*failure);
  }
  return text;
}

class Status final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_), json_argument(&json_)};
  }

  int run() override {
    Store store(default_home());
    const JobView job = store.load(store.resolve(job_));
    if (json_) {
      print_json(status_json(job, now()));
    } else {
      print_data(format_status(job, wants_colour(STDOUT_FILENO)));
    }
    return kExitSuccess;
  }

 private:
  std::string job_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kStatusCommand{"status", "Show a job's state, replicas and failures",
                                  "  covey status last\n"
                                  "  covey status resnet --json",
                                  make_command<Status>};

}  // namespace covey
