#include <algorithm>
#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "job/frameworks/registry.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"

namespace covey {
namespace {

struct StarterFile {
  std::string_view example;
  std::string_view name;
  std::string_view text;
};

// From examples/, which the tests run.
constexpr auto kStarterFiles = std::to_array<StarterFile>({
#include "starters_text.h"
});

// Debian has no `python` outside an environment.
bool has_only_python3() {
  const std::string path = get_env("PATH").value_or("");
  return !find_program("python", path) && find_program("python3", path);
}

std::string job_file_from(std::string_view example, const std::string& framework) {
  // Without a name, the job is called after its directory.
  std::string text(example.substr(example.find('\n') + 1));
  text = replace_all(text, "framework: none", "framework: " + framework);
  if (framework == "mxnet") text += "  scheduler: {}\n  server: {}\n";
  return has_only_python3() ? replace_all(text, "command: python ", "command: python3 ") : text;
}

class InitCommand final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {{"DIR", &directory_, "Where to write them (default: here)"},
            {"-f,--framework", &framework_, join(framework_names(), ", ") + " (default: pytorch)",
             "NAME"},
            json_argument(&json_)};
  }

  int run() override {
    const std::string framework = lower(framework_);
    if (const Strings known = framework_names(); std::ranges::count(known, framework) == 0)
      throw Error(format("unknown framework {}; {}", quote(framework_), suggest(framework, known)));
    const bool has_example =
        std::ranges::count(kStarterFiles, framework, &StarterFile::example) > 0;
    Strings paths;
    Strings texts;
    for (const StarterFile& file : kStarterFiles) {
      if (file.example != (has_example ? framework : "hello")) continue;
      paths.push_back(std::filesystem::path(directory_) / file.name);
      texts.push_back(file.name == "job.yaml" ? job_file_from(file.text, framework)
                                              : std::string(file.text));
      if (!exists(paths.back())) continue;
      throw Error(
          format("{} exists, so nothing was written; name a new directory, like: covey init demo",
                 quote(paths.back())));
    }
    if (!directory_.empty()) make_directories(directory_);
    for (size_t index = 0; index < paths.size(); ++index)
      write_file(paths[index], texts[index], 0644);
    print_remark(format("wrote {}; run it with: covey run {}", join(paths, " and "),
                        shell_join({paths.front()})));
    if (json_) print_json({{"files", paths}});
    return kExitSuccess;
  }

 private:
  std::string directory_;
  std::string framework_ = "pytorch";
  bool json_ = false;
};

}  // namespace

const CommandEntry kInitCommand{"init", "Write a job file and a script to start from",
                                "  covey init -f pytorch\n"
                                "  covey init -f jax demo && covey run demo",
                                make_command<InitCommand>};

}  // namespace covey
