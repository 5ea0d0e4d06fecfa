#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/job_input.h"
#include "cli/terminal.h"
#include "targets/host/external_plugins.h"
#include "targets/registry.h"

namespace covey {
namespace {

class Check final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> all = reading_.arguments();
    all.push_back({"FILE", &files_, "Job files, or - for standard input", "", true});
    all.push_back(json_argument(&json_));
    return all;
  }

  int run() override {
    const LoadOptions options = reading_.options();
    Json results = Json::array();
    bool all_valid = true;
    for (const std::string& file : files_) {
      const Diagnostics diagnostics = check(file, options);
      const bool valid = !diagnostics.has_errors();
      all_valid = all_valid && valid;
      print_diagnostics(diagnostics);
      if (json_) {
        results.push_back({{"file", file},
                           {"valid", valid},
                           {"diagnostics", diagnostics_json(diagnostics.sorted())}});
      } else if (valid) {
        print_data(file + ": ok\n");
      }
    }
    if (json_) print_json(results);
    return all_valid ? kExitSuccess : kExitBadInput;
  }

 private:
  static Diagnostics check(const std::string& file, const LoadOptions& options) {
    Diagnostics diagnostics;
    try {
      for (LoadedJob& loaded : load_jobs(read_input(file), options, diagnostics)) {
        check_external_plugins(check_job_and_target(std::move(loaded.job), loaded.diagnostics),
                               loaded.diagnostics);
        diagnostics.absorb(loaded.diagnostics);
      }
    } catch (const Error& error) {
      diagnostics.error({}, error.what());
    }
    return diagnostics;
  }

  Strings files_;
  ReadingArguments reading_;
  bool json_ = false;
};

}  // namespace

const CommandEntry kCheckCommand{"check", "Validate job files without running them",
                                 "  covey check job.yaml\n"
                                 "  covey check --json jobs/*.yaml",
                                 make_command<Check>};

}  // namespace covey
