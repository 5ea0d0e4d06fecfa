#include "job/formats/convert/convert.h"

#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/job_input.h"
#include "cli/profiles.h"
#include "cli/terminal.h"
#include "job/formats/yaml_writer.h"
#include "job/spec/field.h"
#include "targets/registry.h"

namespace covey {
namespace {

class Convert final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> all = reading_.arguments();
    all.push_back({"FILE", &file_, "A job file of any format, or - for standard input", "", true});
    all.push_back(
        {"--to", &format_,
         "covey (the default), kubeflow, volcano, submarine, " + driver_names_in_words(true),
         "FORMAT"});
    all.push_back({"--on", &profile_, "For a target, the profile to take", "PROFILE"});
    all.push_back({"--command", &entry_point_,
                   "For a target, what to run in place of an image's entry point", "COMMAND"});
    all.push_back({"--json", &json_, "Print JSON, one document a line"});
    return all;
  }

  int run() override {
    Diagnostics diagnostics;
    const Node name = Node::plain(format_);
    constexpr auto kFormats = names_of(Format{});
    Strings choices(kFormats.begin(), kFormats.end());
    std::ranges::copy_if(driver_names(), std::back_inserter(choices),
                         [](const std::string& one) { return capabilities_of(one).renders; });
    const bool is_known = Field(name, "--to", diagnostics).one_of(choices).has_value();
    const auto target = enum_named<Format>(format_);
    if (target && (profile_ || entry_point_))
      throw Error("--on and --command go with --to " + driver_names_in_words(true));
    std::vector<LoadedJob> jobs = load_jobs(read_input(file_), reading_.options(), diagnostics);
    // Elsewhere a runtime would become a job that runs.
    if (target != Format::kCovey) drop_templates(jobs);
    std::vector<std::unique_ptr<PreparedJob>> for_cluster;
    for (LoadedJob& loaded : jobs) {
      const Job& job = loaded.job;
      if (target != Format::kCovey && is_known &&
          (!job.steps.empty() || job.schedule || !job.after.empty())) {
        loaded.diagnostics.error(
            job.where(""),
            "`steps`, `schedule` and `after` can be written only in Covey's own format",
            "convert each job by itself");
      } else if (target || !is_known) {
        check_job_and_target(loaded.job, loaded.diagnostics);
      } else {
        for_cluster.push_back(prepare(loaded));
      }
      diagnostics.absorb(loaded.diagnostics);
    }
    print_diagnostics(diagnostics);
    if (diagnostics.has_errors()) return kExitBadInput;

    // Nothing is printed unless every job can be written.
    Strings documents;
    for (size_t index = 0; const LoadedJob& loaded : jobs) {
      Strings notes;
      const Json written =
          target ? convert(loaded.job, *target, notes) : for_cluster[index++]->rendered(notes);
      for (const Json& document : written) {
        std::string text = json_                  ? dump(document) + "\n"
                           : document.is_string() ? document.get<std::string>()
                                                  : write_yaml(document);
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
  std::unique_ptr<PreparedJob> prepare(LoadedJob& loaded) const {
    aim_at(loaded.job, profile_.value_or(format_), {{}, "--on"}, loaded.diagnostics);
    if (loaded.job.target.type != lower(format_) && !loaded.diagnostics.has_errors())
      throw Error("--on names a profile that is not for " + format_);
    loaded.job.target.options.erase("via");
    const Store store(default_home());
    const std::string id = new_job_id();
    return prepare_job({.job = loaded.job,
                        .purpose = Purpose::kCheck,
                        .id = id,
                        .dir = store.dir_of(id),
                        .options = {.entry_point = entry_point_},
                        .default_output = store.default_output(id)},
                       loaded.diagnostics);
  }

  std::optional<std::string> profile_;
  std::optional<std::string> entry_point_;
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
