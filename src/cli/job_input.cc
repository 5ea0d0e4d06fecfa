#include "cli/job_input.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/shell.h"
#include "base/utf8.h"
#include "cli/terminal.h"
#include "formats/covey_reader.h"
#include "os/file.h"
#include "spec/validate.h"

namespace covey {
namespace {

std::pair<std::string, std::string> assignment(std::string_view flag, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos) {
    throw Error(format("{} expects NAME=VALUE, found {}", flag, quote(text)));
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

// "train" for `python -u src/train.py --lr 1`.
std::string name_for_command(const Strings& words) {
  const auto script = std::ranges::find_if(words, [](const std::string& word) {
    return (word.ends_with(".py") || word.ends_with(".sh")) && !contains(word, " ");
  });
  std::string name = script != words.end() ? script->substr(0, script->size() - 3)
                                           : words.front().substr(0, words.front().find(' '));
  return name_from(name.substr(name.rfind('/') + 1));
}

// The role that -n, --replicas and --gpus mean.
Role& role_to_resize(Job& job) {
  if (job.roles.size() == 1) return job.roles.front();
  Role* worker = job.find_role("worker");
  if (worker == nullptr) {
    throw Error("-n, --replicas and --gpus apply to a job's only role, or the one named worker");
  }
  return *worker;
}

}  // namespace

Duration duration_argument(std::string_view flag, const std::string& text) {
  const auto duration = parse_duration(text);
  if (!duration) {
    throw Error(format("{} expects a duration like 90, 90s or 1h30m, found {}", flag, quote(text)));
  }
  return *duration;
}

std::vector<Argument> ReadingArguments::arguments() {
  return {{"--set", &set, "Set a parameter of the job; may be repeated", "NAME=VALUE"}};
}

LoadOptions ReadingArguments::options() const {
  LoadOptions options;
  for (const std::string& text : set) options.set.push_back(assignment("--set", text));
  return options;
}

Gang check_job(Job job, Diagnostics& diagnostics) {
  validate(job, diagnostics);
  Gang gang = assemble(std::move(job), diagnostics);
  check_external_plugins(gang, diagnostics);
  return gang;
}

std::vector<Argument> JobInput::arguments() {
  std::vector<Argument> all{
      {"FILE", &file_, "The job's file, or - for standard input; or else a command after --"},
      {"-f,--framework", &framework_,
       "pytorch, tensorflow, mpi, xgboost, jax, paddle, mxnet, ray or none", "NAME"},
      {"-n,--processes", &processes_, "Processes in each replica, or `gpu` for one per GPU", "N"},
      {"--replicas", &replicas_, "Replicas (nodes)", "N", false, 1},
      {"--gpus", &gpus_, "GPUs for each replica", "N"},
      {"--no-gpu", &no_gpu_, "Drop the job's GPU requests"},
      {"--name", &name_, "The job's name", "NAME"},
      {"-e,--env", &env_, "Set a variable in every process; may be repeated", "NAME=VALUE"},
      {"--retries", &retries_, "How often to restart after a failure", "N"},
      {"--timeout", &timeout_, "Fail the job after this long, like 90s or 1h30m", "DURATION"},
      {"--output", &output_, "Use this directory, or an earlier job's, as the output", "DIR|JOB"},
      {"--on", &target_, "Where to run, whatever the file says: local", "TARGET"}};
  for (Argument& argument : reading_.arguments()) all.push_back(std::move(argument));
  return all;
}

std::string JobInput::file() const { return file_ && *file_ != "-" ? absolute_path(*file_) : ""; }

Job JobInput::job_from_command() const {
  if (!reading_.set.empty()) throw Error("--set needs a job file that has `params`");
  Job job{.name = name_for_command(command_)};
  // One word with spaces is a shell command, as it would be for ssh.
  if (command_.size() == 1 && contains(command_.front(), " ") && !exists(command_.front())) {
    job.command.script = command_.front();
  } else {
    job.command.argv = command_;
  }
  job.roles.push_back({.name = "worker"});
  job.directory = absolute_path(".");
  return job;
}

std::optional<Job> JobInput::read(Diagnostics& diagnostics) const {
  if (file_ && !command_.empty()) throw Error("give a job file or a command after --, not both");
  if (!command_.empty()) return job_from_command();
  if (!file_) {
    throw Error("give a job file, or a command after --, like: -f pytorch -n 4 -- python train.py");
  }
  if (!exists(*file_) && *file_ != "-" && framework_) {
    throw Error(format("there is no file {}; a command goes after --", quote(*file_)));
  }
  if (file_->ends_with(".py") || file_->ends_with(".sh")) {
    throw Error(format("{} is a script, not a job file; a command goes after --, like: -- {} {}",
                       quote(*file_), file_->ends_with(".py") ? "python" : "sh",
                       shell_join({*file_})));
  }
  return load_job(read_input(*file_), reading_.options(), diagnostics);
}

void JobInput::apply_overrides(Job& job, Diagnostics& diagnostics) const {
  const auto from_flag = [&](const std::string& path, const char* flag) {
    job.where.record(path, {{}, flag});
  };
  if (framework_) {
    job.framework = lower(*framework_);
    from_flag("framework", "--framework");
  }
  if (name_) {
    job.name = *name_;
    from_flag("name", "--name");
  }
  if (retries_) job.retries.max = *retries_;
  if (timeout_) {
    job.timeout = duration_argument("--timeout", *timeout_);
    if (job.timeout == Duration::zero()) {
      throw Error("--timeout 0 would fail the job at once; leave it out for no limit");
    }
  }
  for (const std::string& text : env_) {
    auto [name, value] = assignment("--env", text);
    for (Role& role : job.roles) {
      std::erase_if(role.env, [&name = name](const EnvVar& old) { return old.name == name; });
    }
    std::erase_if(job.env, [&name = name](const EnvVar& old) { return old.name == name; });
    job.env.push_back({name, value, EnvSource::kText, {{}, "--env " + printable(name)}});
  }
  if (processes_ || replicas_ || gpus_) {
    Role& role = role_to_resize(job);
    const std::string path = "roles." + role.name;
    if (replicas_) {
      role.replicas = *replicas_;
      from_flag(path + ".replicas", "--replicas");
    }
    if (gpus_) {
      role.resources.gpus = *gpus_;
      from_flag(path + ".resources.gpu", "--gpus");
    }
    if (processes_) {
      const Node count = Node::plain(*processes_);
      read_processes(Field(count, "-n", diagnostics), role);
      from_flag(path + ".processes", "-n");
    }
  }
  if (no_gpu_) drop_gpus(job);
}

void JobInput::choose_target(const Job& job, Diagnostics& diagnostics) const {
  const Node flag = Node::plain(target_.value_or(""));
  const auto type =
      target_ ? Field(flag, "--on", diagnostics).choice<TargetType>() : job.target.type;
  if (!type || type == TargetType::kLocal) return;
  diagnostics.error(target_ ? Place{{}, "--on"} : job.where("target"),
                    format("this release of Covey cannot run on {} yet", name_of(*type)),
                    "pass --on local to run on this machine");
}

std::string JobInput::choose_output(const Job& job, Store& store, const std::string& id) const {
  if (!output_) {
    return job.output.path.empty() ? store.default_output(id) : job.absolute(job.output.path);
  }
  const bool may_name_job = !contains(*output_, "/") && !is_directory(*output_);
  if (*output_ == "last" && may_name_job) store.resolve(*output_);
  const auto earlier = may_name_job ? store.try_resolve(*output_) : std::nullopt;
  if (!earlier) {
    // A mistyped job would otherwise start again from nothing, unnoticed.
    if (may_name_job) {
      print_remark(format("there is no job or directory {}, so the output is a new directory",
                          quote(*output_)));
    }
    return absolute_path(*output_);
  }
  std::string output = read_record(store.dir_of(*earlier)).output;
  print_remark(format("using the output of job {}, {}", *earlier, output));
  return output;
}

std::optional<LocalJob> JobInput::prepare(Store& store, std::string id, Severity obstacles) const {
  Diagnostics diagnostics;
  std::optional<LocalJob> local;
  if (std::optional<Job> job = read(diagnostics)) {
    apply_overrides(*job, diagnostics);
    choose_target(*job, diagnostics);
    local.emplace(check_job(std::move(*job), diagnostics));
    local->share = survey_machine(local->gang, obstacles, diagnostics);
  }
  print_diagnostics(diagnostics);
  if (!local || diagnostics.has_errors()) return std::nullopt;
  if (no_gpu_) local->share.gpus.emplace();
  local->output = choose_output(local->gang.job, store, id);
  local->id = std::move(id);
  return local;
}

}  // namespace covey
