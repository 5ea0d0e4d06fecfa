#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/group_view.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "runtime/logs/log_gaps.h"

namespace covey {
namespace {

constexpr size_t kMostReplicasListed = 32;

Strings replica_row(const Json& replica) {
  const std::string state = shown(replica, "state");
  Strings pids;
  if (state == "Starting" || state == "Running" || state == "Stopping") {
    for (const Json& pid : replica["pids"]) pids.push_back(dump(pid));
  }
  return {format("{}-{}", shown(replica, "role"), shown(replica, "replica")), state,
          replica["attempt"] > 0 ? shown(replica, "attempt") : "", shown(replica, "host"),
          join(pids, " ")};
}

std::string format_replicas(const Json& replicas) {
  std::vector<Strings> rows{{"REPLICA", "STATE", "ATTEMPT", "HOST", "PIDS"}};
  for (size_t first = 0, end = 0; first < replicas.size(); first = end) {
    std::map<std::string, int> counts;
    for (; end < replicas.size() && replicas[end]["role"] == replicas[first]["role"]; ++end)
      ++counts[shown(replicas[end], "state")];
    if (end - first <= kMostReplicasListed) {
      for (size_t i = first; i < end; ++i) rows.push_back(replica_row(replicas[i]));
      continue;
    }
    for (const auto& [state, count] : counts)
      rows.push_back({format("{} x {}", shown(replicas[first], "role"), count), state});
  }
  return format_table(rows);
}

std::string format_attempts(const Json& attempts) {
  std::vector<Strings> rows{{"ATTEMPT", "STARTED", "REPLICAS", "CAUSE", "REASON"}};
  for (const Json& one : attempts) {
    rows.push_back({shown(one, "attempt"), shown(one, "startedAt"), shown(one, "replicas"),
                    shown(one, "cause"), shown(one, "reason")});
  }
  return format_table(rows);
}

std::string format_metrics(const Json& metrics) {
  std::vector<Strings> rows{{"METRIC", "LATEST", "STEP"}};
  for (const auto& [name, latest] : metrics.items()) {
    rows.push_back({printable(name), shown_metric(latest), shown(latest, "step")});
  }
  return format_table(rows);
}

std::string format_status(const Json& job, bool colour) {
  std::vector<Strings> facts{{"Job:", format("{} ({})", shown(job, "name"), shown(job, "id"))},
                             {"State:", styled_phase(phase_of(job), colour)}};
  const auto add = [&](const char* label, std::string text) {
    if (!text.empty()) facts.push_back({label, std::move(text)});
  };
  add("Reason:", shown(job, "reason"));
  // That is all that another user is told.
  if (shown(job, "reason").empty()) add("Cause:", shown(job, "cause"));
  add("Attempt:", shown(job, "attempt"));
  add("Framework:", shown(job, "framework"));
  add("Owner:", shown(job, "owner"));
  add("Queue:",
      shown(job, "queue") + (job["priority"] != 0 ? ", priority " + shown(job, "priority") : ""));
  add(shown(job, "stepName").empty() ? "Sweep:" : "Pipeline:", shown(job, "group"));
  add("Params:", format_pairs(job["params"]));
  add("Labels:", format_pairs(job["labels"]));
  add("Started:", shown(job, "startedAt"));
  add("Time:", job["startedAt"].is_null() ? "" : elapsed_of(job));
  if (job.value("lostSeconds", 0.0) > 0) {
    add("Lost:", format("{:.1f}s to restarts, {:.1f}% of its time", job.value("lostSeconds", 0.0),
                        100 * job.value("lostShare", 0.0)));
  }
  if (const Json elastic = job.value("elastic", Json()); elastic.is_object()) {
    add("Elastic:", format("{} has {} of the {} wanted; it can have {} to {}",
                           shown(elastic, "role"), shown(elastic, "replicas"),
                           shown(elastic, "wanted"), shown(elastic, "min"), shown(elastic, "max")));
  }
  add("File:", shown(job, "file"));
  const Json provenance = job.value("provenance", Json());
  add("Command:", replace_all(shown(provenance, "command"), "\n", "\\n"));
  if (const std::string commit = shown(provenance, "gitCommit"); !commit.empty())
    add("Commit:", commit + (provenance["gitDirty"] == true ? ", with changes" : ""));
  if (const std::string python = shown(provenance, "python"); !python.empty())
    add("Python:",
        format("{}, with {}", python, counted(std::ssize(provenance["packages"]), "package")));
  add("Output:", shown(job, "output"));
  if (const Json results = job.value("workdir", Json()); results.is_object()) {
    add("Workdir:", format("{} made or changed, {}, in {}", counted(results["files"], "file"),
                           format_size(results["bytes"]), shown(results, "path")));
    for (const Json& name : results["names"]) add("", "  " + printable(name.get<std::string>()));
    if (results["files"] > results["names"].size()) add("", "  ...");
  }
  add("Logs:", shown(job, "logs"));
  add("Log gap:", describe_log_gap(job));
  add("Metric gap:", describe_metric_gap(job));
  std::string text = format_table(facts) + "\n" + format_replicas(job["replicas"]);
  if (const Json metrics = job.value("metrics", Json()); !metrics.empty())
    text += "\n" + format_metrics(metrics);
  const Json attempts = job.value("attempts", Json());
  if (attempts.size() > 1) text += "\n" + format_attempts(attempts);
  // Those of single replicas, which the gang outlived.
  const auto told =
      attempts.size() > 1
          ? std::ranges::count_if(
                job["failures"],
                [&](const Json& failure) {
                  return std::ranges::any_of(attempts, [&](const Json& one) {
                    return shown(one, "reason").starts_with(shown(failure, "message"));
                  });
                })
          : (job["failure"].is_null() ? 0 : 1);
  if (std::ssize(job["failures"]) > told) {
    text += "\nFailures:\n";
    for (const Json& failure : job["failures"])
      text += format("  attempt {}: {}\n", shown(failure, "attempt"), shown(failure, "message"));
  }
  const std::string lines = format_diagnosis(job["failure"].is_null() ? job : job["failure"]);
  return lines.empty() ? text : text + "\n" + lines;
}

std::string format_group_status(const Json& group, bool colour) {
  constexpr size_t kMostTrialsListed = 20;
  std::vector<Strings> facts{{group.contains("steps") ? "Pipeline:" : "Sweep:",
                              format("{} ({})", shown(group, "name"), shown(group, "id"))},
                             {"State:", styled_phase(phase_of(group), colour)}};
  const auto add = [&](const char* label, std::string text) {
    if (!text.empty()) facts.push_back({label, std::move(text)});
  };
  add("Reason:", shown(group, "reason"));
  add("Owner:", shown(group, "owner"));
  add("Params:", format_pairs(group["params"]));
  add("Started:", shown(group, "startedAt"));
  add("Time:", group["startedAt"].is_null() ? "" : elapsed_of(group));
  add("File:", shown(group, "file"));
  if (group.contains("trials")) {
    const std::string seed = shown(group, "seed");
    add("Trials:", format("{} of {}, {}{}", group["trials"].size(), shown(group, "planned"),
                          shown(group, "method"), seed.empty() ? "" : " with seed " + seed));
    add("Goal:", replace_all(format_pairs(group["goal"]), "=", " "));
  }
  const std::string advice = is_final(phase_of(group)) ? group_advice(group) : "";
  return format_table(facts) + "\n" + format_group_members(group, colour, kMostTrialsListed) +
         (advice.empty() ? "" : "\n" + advice + "\n");
}

class Status final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {job_argument(&job_), json_argument(&json_)};
  }

  int run() override {
    const auto jobs = open_jobs();
    Json job = jobs->status(jobs->resolve(job_));
    const bool is_group = job.contains("kind");
    if (phase_of(job) == Phase::kQueued && !is_group)
      job["reason"] = jobs->why(job["id"])["reason"];
    if (json_) {
      print_json(job);
    } else {
      print_data(
          (is_group ? format_group_status : format_status)(job, wants_colour(STDOUT_FILENO)));
    }
    return kExitSuccess;
  }

 private:
  std::string job_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kStatusCommand{"status", "Show the state of a job, a sweep or a pipeline",
                                  "  covey status last\n"
                                  "  covey status resnet --json",
                                  make_command<Status>};

}  // namespace covey
