#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "os/file.h"
#include "os/system.h"
#include "snapshot/inventory.h"
#include "targets/kubernetes/leftovers.h"
#include "targets/kubernetes/output_copy.h"

namespace covey {
namespace {

Strings copy_on_this_machine(const std::string& from, const std::string& to) {
  namespace fs = std::filesystem;
  make_directories(to);
  if ((fs::canonical(to).string() + "/").starts_with(fs::canonical(from).string() + "/"))
    throw Error(format("{} is within the output itself", to));
  Strings remarks;
  const Inventory inventory = list_everything(from, &remarks);
  for (std::string& text : remarks) text = printable(text) + " cannot be read, and was not copied";
  if (inventory.entries.empty()) remarks.emplace_back("there was nothing to copy");
  for (const Inventory::Entry& entry : inventory.entries) {
    const std::string source = inventory.root + "/" + entry.path;
    const std::string copy = to + "/" + entry.path;
    std::error_code error;
    if (fs::equivalent(source, copy, error) && !fs::is_symlink(source, error)) continue;
    // Nothing is written through a link that an earlier copy left.
    if (entry.kind == Inventory::Kind::kFile || fs::is_symlink(copy, error)) unlink(copy.c_str());
    if (entry.kind == Inventory::Kind::kDirectory) fs::create_directory(copy, error);
    if (entry.kind == Inventory::Kind::kLink) fs::create_symlink(entry.target, copy, error);
    if (entry.kind == Inventory::Kind::kFile) fs::copy_file(source, copy, error);
    if (error) throw Error(format("cannot write {}: {}", printable(copy), error.message()));
  }
  return remarks;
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
    const JobDir dir{parent_of(job["logs"])};
    clear_leftovers(dir, LeftOutput::kCollect);
    Strings remarks;
    if (!output.starts_with('/')) {
      remarks = copy_from_output_volume(dir, part, absolute_path(here));
    } else if (exists(output + "/" + part)) {
      remarks = copy_on_this_machine(output + "/" + part, here);
      if (job["target"] == "kubernetes" && !is_final(phase_of(job)))
        print_remark("without a claim, the pods' output arrives when the job ends");
    } else {
      throw Error(format(
          "there is no {}{}", quote(part.empty() ? output : output + "/" + part),
          job["host"] == host_name() ? "" : " here; the job's files are on " + shown(job, "host")));
    }
    for (const std::string& text : remarks) print_remark(text);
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
