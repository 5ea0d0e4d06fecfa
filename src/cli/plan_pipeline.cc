#include "cli/plan_pipeline.h"

#include <unordered_map>

#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "base/utf8.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "job/formats/covey_workflow.h"
#include "job/formats/pipeline.h"
#include "job/spec/cron.h"
#include "job/spec/search_space.h"
#include "system/os/system.h"
#include "targets/registry.h"

namespace covey {
namespace {

std::string describe_sweep(const Sweep& sweep) {
  return format(
      "{} by {}{}{}", counted(trial_count(sweep), "trial"),
      sweep.method == SearchMethod::kRandom ? "random search" : name_of(sweep.method),
      sweep.goal ? format(", to {} {}", sweep.goal->maximizes ? "maximize" : "minimize",
                          printable(sweep.goal->metric))
                 : "",
      sweep.early_stop ? format(", stopped early from step {}", sweep.early_stop->min_steps) : "");
}

Json step_plan(const PipelineStep& step, const Job& job, const Gang& gang,
               const Params& stand_ins) {
  const Command& command = job.command_of(job.roles.front());
  std::string text =
      command.script.empty() ? shell_join(command.argv) : std::string(trim(command.script));
  for (const auto& [name, value] : stand_ins) {
    if (name.ends_with(".output")) text = replace_all(text, value, format("${{{{ {} }}}}", name));
  }
  int64_t gpus = 0;
  int64_t processes = 0;
  for (const Role& role : gang.job.roles) {
    gpus += int64_t{role.replicas} * role.resources.gpus;
    processes += int64_t{role.replicas} * role.process_count();
  }
  return {{"name", step.name},
          {"after", step.after},
          {"target", driver_named(job.target.type).name()},
          {"framework", job.framework},
          {"processes", processes},
          {"gpus", gpus},
          {"sweep", job.sweep ? write_sweep(*job.sweep) : Json()},
          {"command", text}};
}

}  // namespace

std::string describe_workflow_of(const Job& job) {
  std::string text;
  if (!job.after.empty()) text += format("It waits for {}.\n", printable(join(job.after, ", ")));
  if (job.sweep)
    text += format("It is a sweep of {}. This is one of them.\n", describe_sweep(*job.sweep));
  if (!job.schedule) return text;
  const Cron cron(job.schedule->cron, job.schedule->time_zone);
  Strings times;
  for (auto time = cron.next(now()); time && times.size() < 3; time = cron.next(*time))
    times.push_back(local_time(format_instant(*time)));
  return text + format("Once submitted, it runs at {} and so on, by this machine's clock.\n",
                       join(times, ", "));
}

int plan_pipeline(const JobInput& input, Job pipeline, bool json) {
  Diagnostics diagnostics;
  input.adapt(pipeline, diagnostics);
  Json steps = Json::array();
  std::vector<Strings> rows{{"STAGE", "STEP", "AFTER", "ON", "PROCESSES", "GPUS", "COMMAND"}};
  std::unordered_map<std::string, int> stages;
  read_steps(pipeline, [&](const PipelineStep& step, Job job, const Params& stand_ins,
                           Diagnostics& found) {
    input.adapt(job, found, true);
    const Gang gang = check_job_and_target(job, found);
    diagnostics.absorb(found);
    if (found.has_errors() || find_driver(job.target.type) == nullptr) return !diagnostics.full();
    int& stage = stages[step.name] = 1;
    for (const std::string& earlier : step.after) stage = std::max(stage, stages[earlier] + 1);
    Json plan = step_plan(step, job, gang, stand_ins);
    plan["stage"] = stage;
    rows.push_back({shown(plan, "stage"), step.name, join(step.after, ", "), shown(plan, "target"),
                    shown(plan, "processes"), shown(plan, "gpus"),
                    replace_all(shown(plan, "command"), "\n", "\\n") +
                        (job.sweep ? format("  ({})", describe_sweep(*job.sweep)) : "")});
    steps.push_back(std::move(plan));
    return true;
  });
  print_diagnostics(diagnostics);
  if (diagnostics.has_errors()) return kExitBadInput;
  std::stable_sort(rows.begin() + 1, rows.end(), [&](const Strings& one, const Strings& other) {
    return stages[one[1]] < stages[other[1]];
  });
  if (json) {
    print_json({{"name", pipeline.name},
                {"after", pipeline.after},
                {"schedule", pipeline.schedule ? write_schedule(*pipeline.schedule) : Json()},
                {"steps", std::move(steps)}});
  } else {
    print_data(format(
        "{}: a pipeline of {}\n{}Each step starts once those under AFTER have succeeded.\n\n{}",
        printable(pipeline.name), counted(std::ssize(pipeline.steps), "step"),
        describe_workflow_of(pipeline), format_table(rows)));
  }
  return kExitSuccess;
}

}  // namespace covey
