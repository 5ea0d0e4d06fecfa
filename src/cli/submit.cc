#include "base/format.h"
#include "cli/carry_on.h"
#include "cli/commands.h"
#include "cli/outcome.h"
#include "cli/submitter.h"
#include "cli/terminal.h"

namespace covey {
namespace {

class Submit final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> all = input_.arguments();
    all.insert(
        all.end(),
        {{"-q,--queue", &options_.queue, "The queue to wait in", "NAME"},
         {"-p,--priority", &options_.priority,
          "Higher goes before your other jobs, and preempts resumable ones", "N", false,
          std::numeric_limits<int>::min()},
         {"-l,--label", &options_.labels, "A label to find it by; may be repeated", "NAME=VALUE"},
         {"--after", &options_.after,
          "Start once this job has succeeded, with its files; may be repeated", "JOB"},
         {"--sweep", &sweep_, "One job for each value; repeat it for every combination",
          "NAME=A,B"},
         {"--parallel", &parallel_, "How many of a sweep's jobs may run at once", "N", false, 1},
         {"--no-snapshot", &options_.in_place,
          "Run in the workdir itself, not in a copy of it as it is now"},
         {"--template", &options_.template_name,
          "Submit one of the server's templates, in place of a file", "NAME"},
         {"--json", &json_, "Print the job as JSON; `ids` has all of a grid's"}});
    return all;
  }

  Strings* trailing_words() override { return input_.trailing_words(); }

  int run() override {
    options_.sweep = asked_sweep();
    options_.carry_on = carry_on_line("submit", arguments(), *trailing_words());
    const auto jobs = open_jobs();
    const Json answer = Submitter(*jobs, input_, options_).submit();
    if (answer.is_null()) return kExitBadInput;
    for (const Json& warning : answer.value("warnings", Json::array())) {
      // The server repeats those of a file, which have been shown.
      const bool is_servers_own = warning["field"] == "schedule" && warning["file"].is_null();
      if (!options_.template_name && !is_servers_own) continue;
      const std::string hint = shown(warning, "hint");
      print_remark(format("{}: {}: {}{}", shown(warning, "severity"), shown(warning, "field"),
                          shown(warning, "message"), hint.empty() ? "" : "; " + hint));
    }
    announce_submitted(answer, json_);
    return kExitSuccess;
  }

 private:
  Sweep asked_sweep() const {
    Sweep sweep{.parallel = parallel_.value_or(0)};
    for (const std::string& text : sweep_) {
      auto [name, list] = assignment("--sweep", text);
      if (list.starts_with('[') && list.ends_with(']'))
        throw Error(format("--sweep {} has brackets; write it like lr=0.1,0.01", quote(text)));
      Strings values = split(list, ',');
      for (std::string& value : values) {
        value = std::string(trim(value));
        if (value.empty())
          throw Error(
              format("--sweep {} has an empty value; write it like lr=0.1,0.01", quote(text)));
      }
      sweep.params.push_back({std::move(name), std::move(values)});
    }
    return sweep;
  }

  JobInput input_;
  SubmitOptions options_;
  Strings sweep_;
  std::optional<int> parallel_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kSubmitCommand{
    "submit", "Queue a job, a sweep or a pipeline on the server, and print its id",
    "  covey submit job.yaml\n"
    "  covey submit job.yaml --queue research --priority 10\n"
    "  covey submit job.yaml --sweep lr=0.1,0.01 --sweep seed=1,2 --parallel 2\n"
    "  covey submit --after last -- python evaluate.py\n"
    "  covey submit -f pytorch --gpus 4 -n gpu -- python train.py",
    make_command<Submit>};

}  // namespace covey
