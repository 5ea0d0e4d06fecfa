#pragma once

// The arguments with which `run`, `submit` and `plan` are told their job: a file, or a command
// after `--`.

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "job/formats/load.h"
#include "runtime/store/store.h"
#include "targets/driver.h"
#include "targets/host/host_job.h"

namespace covey {

class Jobs;

// How a file is to be read. `check` takes these too.
struct ReadingArguments {
  Strings set;
  std::optional<std::string> job;
  Strings runtimes;
  Strings env;  // NAME=VALUE is a variable for the job, and a bare name a ksonnet environment.
  bool envsubst = false;

  std::vector<Argument> arguments();
  Params parameters() const;
  LoadOptions options() const;
};

class JobInput {
 public:
  std::vector<Argument> arguments();
  Strings* trailing_words() { return &command_; }

  Params set() const { return reading_.parameters(); }

  // Reads the job with these parameters. The file is read only once.
  std::optional<Job> load_as_written(const Params& set, Diagnostics& diagnostics) const;
  // Applies the flags. Of a pipeline they set the name and the workdir, and the rest of each step.
  void adapt(Job& job, Diagnostics& diagnostics, bool is_step = false) const;

  struct Prepared {
    std::unique_ptr<PreparedJob> job;  // Null if there was an error.
    Job written;
    bool is_workflow = false;  // Only a server can run it, so it was not prepared.
    Capabilities target;

    std::string workdir_from;
  };
  // Reads and checks the job for its target. Prints what is wrong.
  Prepared prepare(Store& store, const std::string& id, Purpose purpose) const;

  bool states_target() const { return target_.has_value(); }

  // Absolute, or empty if the job is not from a file.
  std::string file() const;

  // `runs_here`: what they name has to be on this machine.
  RunOptions run_options(bool runs_here) const;
  bool wants_container() const { return container_; }

  // What --output means.
  struct StatedOutput {
    std::optional<std::string> output;
    std::string workdir_from;  // A job's id, or empty.
  };
  StatedOutput stated_output(Jobs& jobs) const;

  // What has to be said beside the job's spec to submit it again.
  Json origin(const Job& job) const;

  // The flags as keys of a submission, for a job that only the server has. Throws Error for those
  // that need the job itself.
  Json as_template_request() const;

 private:
  Job job_from_command() const;
  void apply_overrides(Job& job, Diagnostics& diagnostics) const;

  std::optional<std::string> file_;
  Strings command_;
  ReadingArguments reading_;
  std::optional<std::string> framework_;
  std::optional<std::string> name_;
  std::optional<std::string> processes_;
  std::optional<int> replicas_;
  std::optional<int> gpus_;
  std::optional<int> retries_;
  std::optional<std::string> timeout_;
  std::optional<std::string> entry_point_;
  std::optional<std::string> workdir_;
  Strings volumes_;
  bool container_ = false;
  std::optional<std::string> target_;
  std::optional<std::string> output_;
  bool no_gpu_ = false;
  bool resumable_ = false;
  mutable std::optional<std::pair<Input, LoadOptions>> read_once_;
};

Duration duration_argument(std::string_view flag, const std::string& text);

}  // namespace covey
