#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "os/file.h"
#include "os/system.h"
#include "targets/kubernetes/output_copy.h"

namespace covey {
namespace {

void copy_on_this_machine(const std::string& from, const std::string& to) {
  namespace fs = std::filesystem;
  using enum fs::copy_options;
  std::error_code error;
  make_directories(to);
  if ((fs::canonical(to).string() + "/").starts_with(fs::canonical(from).string() + "/"))
    throw Error(format("{} is within the output itself", to));
  fs::copy(from, to, recursive | copy_symlinks | overwrite_existing, error);
  if (error) throw Error(format("cannot copy {} to {}: {}", from, to, error.message()));
}

class Cp final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {{"JOB[:PATH]", &source_, "A job, and perhaps a file or directory within its output", "",
             true},
            {"DIR", &destination_, "The directory to copy into (default: NAME-ID)"}};
  }

  int run() override {
    const size_t colon = std::min(source_.find(':'), source_.size());
    const std::string part = source_.substr(std::min(colon + 1, source_.size()));
    if (part.starts_with('/') || contains("/" + part + "/", "/../"))
      throw Error(format("{} is not a path within the output", quote(part)));
    const auto jobs = open_jobs();
    const Json job = jobs->status(jobs->resolve(source_.substr(0, colon)));
    const std::string here =
        destination_.value_or(format("{}-{}", dns_label(shown(job, "name")), shown(job, "id")));
    const std::string output = job["output"];
    if (!output.starts_with('/')) {
      copy_from_output_volume({parent_of(job["logs"])}, part, absolute_path(here));
    } else if (exists(output + "/" + part)) {
      copy_on_this_machine(output + "/" + part, here);
      if (job["target"] == "kubernetes" && !is_final(phase_of(job)))
        print_remark("without a claim, the pods' output arrives when the job ends");
    } else {
      throw Error(format(
          "there is no {}{}", quote(part.empty() ? output : output + "/" + part),
          job["host"] == host_name() ? "" : " here; the job's files are on " + shown(job, "host")));
    }
    print_data(here + "\n");
    return kExitSuccess;
  }

 private:
  std::string source_;
  std::optional<std::string> destination_;
};

}  // namespace

const CommandEntry kCpCommand{"cp", "Copy a job's output to a directory here",
                              "  covey cp last results\n"
                              "  covey cp resnet:checkpoints/best.pt .",
                              make_command<Cp>};

}  // namespace covey
