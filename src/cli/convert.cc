#include "convert/convert.h"

#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/job_input.h"
#include "cli/terminal.h"
#include "formats/yaml_writer.h"
#include "spec/field.h"

namespace covey {
namespace {

class Convert final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> all = reading_.arguments();
    all.push_back({"FILE", &file_, "A job file of any format, or - for standard input", "", true});
    all.push_back(
        {"--to", &format_, "covey (the default), kubeflow, volcano or submarine", "FORMAT"});
    all.push_back({"--json", &json_, "Print JSON, one document a line"});
    return all;
  }

  int run() override {
    Diagnostics diagnostics;
    const Node name = Node::plain(format_);
    const auto target = Field(name, "--to", diagnostics).choice<Format>();
    std::vector<LoadedJob> jobs = load_jobs(read_input(file_), reading_.options(), diagnostics);
    for (LoadedJob& loaded : jobs) {
      check_job(loaded.job, loaded.diagnostics);
      diagnostics.absorb(loaded.diagnostics);
    }
    print_diagnostics(diagnostics);
    if (!target || diagnostics.has_errors()) return kExitBadInput;
    // Elsewhere a runtime would become a job that runs.
    if (*target != Format::kCovey) drop_templates(jobs);

    // Nothing is printed unless every job can be written.
    Strings documents;
    for (const LoadedJob& loaded : jobs) {
      Strings notes;
      const Json written = convert(loaded.job, *target, notes);
      for (const Json& document : written) {
        std::string text = json_ ? dump(document) + "\n" : write_yaml(document);
        const bool is_shared_object = &document != &written.back();
        if (!is_shared_object || std::ranges::count(documents, text) == 0)
          documents.push_back(std::move(text));
      }
      for (const std::string& note : notes)
        print_remark(printable(jobs.size() > 1 ? loaded.job.name + ": " + note : note));
    }
    print_data(join(documents, json_ ? "" : "---\n"));
    return kExitSuccess;
  }

 private:
  std::string file_;
  std::string format_ = "covey";
  ReadingArguments reading_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kConvertCommand{
    "convert", "Write a job in another format, and say what that format cannot",
    "  covey convert pytorchjob.yaml > job.yaml\n"
    "  covey convert job.yaml --to kubeflow | kubectl apply -f -\n"
    "  covey convert components/train.jsonnet --set numWorkers=3 --to volcano",
    make_command<Convert>};

}  // namespace covey
