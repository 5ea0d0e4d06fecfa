#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstring>

#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/commands.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/terminal.h"
#include "runtime/results/staging.h"
#include "system/os/file.h"
#include "targets/registry.h"

namespace covey {
namespace {

constexpr const char* kWorkdirFolder = "workdir";

// Each copy carries an attribute with its job, size and time. While these hold, a later `cp` of the
// same job may bring the copy up to date.
constexpr const char* kCopyAttribute = "user.covey.copy";

std::string copy_label(const std::string& job, const std::string& file) {
  const FileStamp stamp = is_directory(file) ? FileStamp() : stamp_of(file);
  return format("{} {} {}", job, stamp.size, stamp.modified);
}

void label_copies(const std::string& job, const std::string& directory) {
  for (const FileEntry& entry : list_files(directory).entries) {
    const std::string file = directory + "/" + entry.path;
    const std::string label = copy_label(job, file);
    lsetxattr(file.c_str(), kCopyAttribute, label.data(), label.size(), 0);
  }
}

// A link cannot have the attribute, so it goes by what it leads to.
bool is_copy_from(const std::string& job, const std::string& path) {
  const std::string file = absolute_path(path);
  std::array<char, 128> label{};
  const ssize_t size = getxattr(file.c_str(), kCopyAttribute, label.data(), label.size());
  return size > 0 &&
         std::string_view(label.data(), static_cast<size_t>(size)) == copy_label(job, file);
}

class Cp final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    return {{"JOB[:PATH]", &source_,
             "A job, and perhaps a file or directory of its output, or under workdir/", "", true},
            {"DIR", &destination_, "The directory to copy into (default: NAME-ID)"},
            {"-f,--force", &force_, "Replace different files that are there"}};
  }

  int run() override {
    const size_t colon = std::min(source_.find(':'), source_.size());
    const std::string part = source_.substr(std::min(colon + 1, source_.size()));
    if (!is_inner_path(part))
      throw Error(format("{} is not a path within the output", quote(part)));
    jobs_ = open_jobs();
    const Json job = jobs_->status(jobs_->resolve(source_.substr(0, colon)));
    const std::string here =
        destination_.value_or(format("{}-{}", dns_label(shown(job, "name")), shown(job, "id")));
    copy_any(job, part, here);
    if (!has_copied_ && missing_.empty()) print_remark("there was nothing to copy");
    print_data(here + "\n");
    return missing_.empty() ? kExitSuccess : kExitUnavailable;
  }

 private:
  // A sweep stands for its best trial, and a pipeline has a folder for each step.
  void copy_any(const Json& job, const std::string& part, const std::string& here) {
    if (job.value("best", Json()).is_object()) {
      print_remark("copying from the best trial, " + shown(job["best"], "id"));
      copy_any(jobs_->status(job["best"]["id"]), part, here);
    } else if (job.contains("trials")) {
      throw Error(
          format("{0} has no best trial; `covey status {0}` lists its jobs", shown(job, "id")));
    } else if (job.contains("steps")) {
      copy_steps(job, part, here);
    } else {
      copy_job(job, part, here);
    }
  }

  void copy_steps(const Json& pipeline, const std::string& part, const std::string& here) {
    const size_t slash = std::min(part.find('/'), part.size());
    Strings names;
    for (const Json& step : pipeline["steps"]) {
      const std::string name = names.emplace_back(shown(step, "name"));
      if (name == part.substr(0, slash)) {
        copy_any(jobs_->status(step["id"]), part.substr(std::min(slash + 1, part.size())), here);
        return;
      }
      if (!part.empty()) continue;
      if (step["state"].is_null()) {
        print_remark(*missing_.insert(format("the job of step {} has been removed", name)).first);
        continue;
      }
      const Json job = jobs_->status(step["id"]);
      const bool has_files = job.contains("trials") ? job["best"].is_object() : job["attempt"] > 0;
      // The name is the server's word, and becomes a path here.
      if (has_files && only_alphanumeric_or(name, "_-")) copy_any(job, "", here + "/" + name);
    }
    if (part.empty()) return;
    throw Error(format("a path in a pipeline starts with the name of a step; {}",
                       suggest(part.substr(0, slash), names)));
  }

  void copy_job(const Json& job, const std::string& part, const std::string& here) {
    id_ = job["id"];
    const bool is_new = !exists(here);
    refuse_to_copy_into_itself(job, part, absolute_path(here));
    try {
      copy(part, here);
    } catch (const Error&) {
      if (is_new) rmdir(here.c_str());
      throw;
    }
    if (!capabilities_of(shown(job, "target")).shares_files && !is_final(phase_of(job)))
      print_remark("the job has not ended, so its replicas may have newer files");
  }

  static void refuse_to_copy_into_itself(const Json& job, const std::string& part,
                                         const std::string& here) {
    const std::string output = job.value("output", "");
    if (output.starts_with('/') && lies_within(here, absolute_path(output + "/" + part)))
      throw Error(format("{} is within the output itself", here));
  }

  void copy(const std::string& part, const std::string& here) {
    const Staging staging(here);
    if (part.empty()) {
      fetch_everything(staging.path());
    } else {
      fetch_part(part, staging.path());
    }
    has_copied_ = has_copied_ || !list_directory(staging.path()).empty();
    const Strings conflicts =
        staging.find_conflicts([&](const std::string& file) { return is_copy_from(id_, file); });
    if (!conflicts.empty() && !force_) {
      throw Error(
          format("{} has other content in {}, so nothing was copied; choose another directory, or "
                 "pass --force to replace it",
                 printable(here), some_of(conflicts)));
    }
    label_copies(id_, staging.path());
    staging.commit();
  }

  void fetch(const FileRequest& request, const std::string& directory) {
    for (const std::string& text : jobs_->fetch_files(id_, request, directory)) {
      if (missing_.insert(text).second) print_remark(text);
    }
  }

  // Returns why there are none, or nothing.
  std::string try_to_fetch(const FileRequest& request, const std::string& directory) {
    try {
      fetch(request, directory);
      return {};
    } catch (const NoSuchPath& error) {
      return error.what();
    }
  }

  void fetch_everything(const std::string& directory) {
    const std::string no_output = try_to_fetch({FileArea::kOutput}, directory);
    const Staging results(directory);
    if (!try_to_fetch({FileArea::kWorkdir}, results.path()).empty()) {
      if (!no_output.empty()) throw Error(no_output);
      return;
    }
    const std::string folder = directory + "/" + kWorkdirFolder;
    if (stamp_of(folder) != FileStamp()) {
      if (rename(folder.c_str(), (folder + ".from-output").c_str()) != 0)
        throw_errno("cannot write " + folder);
      print_remark(format("the output has a {0} of its own, which is copied as {0}.from-output",
                          kWorkdirFolder));
    }
    if (rename(results.path().c_str(), folder.c_str()) != 0) throw_errno("cannot write " + folder);
  }

  // A path is as in a copy of everything. One that the output lacks may also leave out `workdir/`.
  void fetch_part(const std::string& part, const std::string& directory) {
    const bool names_workdir = lies_within(part, kWorkdirFolder);
    const FileRequest in_output{FileArea::kOutput, part};
    const FileRequest in_workdir{FileArea::kWorkdir,
                                 names_workdir ? "." + part.substr(strlen(kWorkdirFolder)) : part};
    const std::string missing = try_to_fetch(names_workdir ? in_workdir : in_output, directory);
    if (!missing.empty() &&
        !try_to_fetch(names_workdir ? in_output : in_workdir, directory).empty())
      throw Error(missing);
  }

  std::string source_;
  std::optional<std::string> destination_;
  bool force_ = false;
  bool has_copied_ = false;
  std::set<std::string> missing_;
  std::unique_ptr<Jobs> jobs_;
  std::string id_;
};

}  // namespace

const CommandEntry kCpCommand{"cp", "Copy a job's output and results to a directory here",
                              "  covey cp last results\n"
                              "  covey cp resnet:checkpoints/best.pt .\n"
                              "  covey cp resnet:workdir/lightning_logs logs",
                              make_command<Cp>};

}  // namespace covey
