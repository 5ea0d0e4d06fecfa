#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/job_input.h"
#include "cli/plan_pipeline.h"
#include "cli/terminal.h"
#include "core/lifecycle/failure.h"
#include "job/frameworks/planner.h"

namespace covey {
namespace {

std::string one_line(std::string_view text) { return printable(replace_all(text, "\n", "\\n")); }

std::string_view explain(ProcessKind kind) {
  switch (kind) {
    case ProcessKind::kHeld:
      return ", started with mpirun's variables for its rank";
    case ProcessKind::kInit:
      return ", runs to its end first";
    case ProcessKind::kShell:
      return ", only takes commands from the launcher";
    default:
      return "";
  }
}

std::string format_process(const Role& role, int replica, const std::string& machine,
                           const ProcessPlan& process, bool colour) {
  const ProcessId id{1, role.name, replica, process.name, process.rank};
  std::string text =
      format("\n{}{} ({}{})\n", styled(describe(id), Style::kBold, colour),
             machine.empty() ? "" : " on " + machine,
             name_of(role.completion.value_or(Completion::kRequired)), explain(process.kind));
  const Command& command = process.command;
  if (!command.empty()) {
    text +=
        format("  $ {}\n", one_line(command.script.empty() ? shell_join(command.argv)
                                                           : std::string(trim(command.script))));
  }
  if (command.empty() && process.kind != ProcessKind::kShell) {
    text +=
        format("  $ <the image's entry point> {}\n", one_line(shell_join(process.entry_arguments)));
  }
  text += format("  in {}\n",
                 one_line(process.working_dir.empty() ? process.workdir : process.working_dir));
  std::vector<Strings> rows;
  for (const Setting& setting : process.env) {
    std::string value = one_line(setting.name + "=" + shown_value(setting));
    if (setting.source != EnvSource::kText) {
      value += format(" ({} {})", name_of(setting.source), one_line(setting.value));
    }
    rows.push_back({"  " + styled(setting.set_by, Style::kDim, colour), std::move(value)});
  }
  return text + format_table(rows);
}

class Plan final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> all = input_.arguments();
    all.push_back(json_argument(&json_));
    return all;
  }

  Strings* trailing_words() override { return input_.trailing_words(); }

  int run() override {
    Store store(default_home());
    const JobInput::Prepared prepared = input_.prepare(store, "JOB", Purpose::kPlan);
    if (prepared.is_workflow) return plan_pipeline(input_, prepared.written, json_);
    if (!prepared.job) return kExitBadInput;
    const Gang& gang = prepared.job->gang();
    const std::unique_ptr<Site> site = prepared.job->preview();
    const Planner planner(gang, *site, 1);
    print_data(json_ ? json_heading(gang, prepared.target, planner) : text_heading(gang));
    const bool colour = wants_colour(STDOUT_FILENO);
    // Printed replica by replica: the plan of a large job does not fit in memory.
    const char* separator = "";
    for (const Role& role : gang.job.roles) {
      for (int replica = 0; replica < role.replicas; ++replica) {
        const ReplicaPlan plan = planner.plan(role, replica, 1);
        std::string text;
        for (const ProcessPlan& process : plan.processes) {
          text +=
              json_ ? std::exchange(separator, ",") +
                          dump(process_to_json(role, replica, plan.host, process))
                    : format_process(role, replica, site->machine(role, replica), process, colour);
        }
        print_data(text);
      }
    }
    print_data(json_ ? "]}\n" : format_files(planner.files(), site->facts().files));
    return kExitSuccess;
  }

 private:
  static Strings plugin_names(const Gang& gang) {
    Strings names;
    for (const Gang::NamedPlugin& plugin : gang.plugins) names.push_back(plugin.name);
    return names;
  }

  static std::string text_heading(const Gang& gang) {
    return format(
        "{}: framework {}{}, plugins {}\n{}"
        "Each variable follows what set it. The job's id and free ports are chosen when it "
        "starts.\n",
        printable(gang.job.name), gang.job.framework,
        gang.slots() > 0 ? format(", world size {}", gang.slots()) : "",
        gang.plugins.empty() ? "none" : join(plugin_names(gang), ", "),
        describe_workflow_of(gang.job));
  }

  // The object, left open inside its last key's array.
  static std::string json_heading(const Gang& gang, const Capabilities& target,
                                  const Planner& planner) {
    Json json = gang_to_json(gang);
    json["target"] = {{"name", gang.job.target.type},
                      {"usesThisMachine", target.uses_this_machine},
                      {"sharesFiles", target.shares_files}};
    json["files"] = Json::object();
    for (const auto& [name, file] : planner.files()) append(json["files"], name, file.content);
    std::string text = dump(json);
    text.pop_back();
    return text + R"(,"processes":[)";
  }

  static std::string format_files(const PlannedFiles& files, const std::string& directory) {
    if (files.empty()) return {};
    std::string text = format("\nFiles in {}\n", directory);
    for (const auto& [name, file] : files) {
      const std::string_view start = first_characters(file.content, 100);
      text += format("  {}: {}{}\n", one_line(name), one_line(start),
                     start.size() < file.content.size() ? "..." : "");
    }
    return text;
  }

  JobInput input_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kPlanCommand{"plan",
                                "Show every process of a job, its variables, and what set each",
                                "  covey plan job.yaml\n"
                                "  covey plan -f tensorflow --replicas 2 -- python train.py\n"
                                "  covey plan job.yaml --json | jq '.processes[].env.RANK'",
                                make_command<Plan>};

}  // namespace covey
