#include "cli/job_input.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "base/utf8.h"
#include "cli/terminal.h"
#include "formats/covey_reader.h"
#include "formats/covey_writer.h"
#include "os/file.h"
#include "os/system.h"
#include "spec/expansion.h"
#include "spec/objects.h"
#include "spec/restarts.h"
#include "spec/validate.h"
#include "targets/local/checkout.h"
#include "targets/local/container.h"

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

std::string stored_form_of(Job job) {
  blank_secret_objects(job);
  if (job.code) job.code->url = without_credentials(job.code->url);
  return dump(write_covey(job));
}

void start_in_checkout(Job& job, const std::string& checkout) {
  job.workdir = checkout;
  for (Role& role : job.roles) {
    if (!role.workdir.empty() && !role.workdir.starts_with('/'))
      role.workdir.insert(0, checkout + "/");
  }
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
  return {
      {"--set", &set, "Set a parameter of the job; may be repeated", "NAME=VALUE"},
      {"--job", &job, "Which of the file's jobs to take", "NAME"},
      {"--runtime", &runtimes, "A file with Kubeflow Trainer runtimes; may be repeated", "FILE"},
      {"-e,--env", &env,
       "A ksonnet environment; or, for run and plan, NAME=VALUE for every process", "NAME"},
      {"--envsubst", &envsubst, "Fill in $VAR and ${VAR} from the environment"}};
}

LoadOptions ReadingArguments::options() const {
  LoadOptions options{.job = job};
  for (const std::string& text : set) options.set.push_back(assignment("--set", text));
  for (const std::string& file : runtimes) options.runtimes.push_back(read_input(file));
  for (const std::string& text : env) {
    if (!contains(text, "=")) options.ksonnet_environment = text;
  }
  if (envsubst) options.envsubst = get_env;
  return options;
}

Gang check_job(Job job, Diagnostics& diagnostics) {
  validate(job, diagnostics);
  return assemble(std::move(job), diagnostics);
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
      {"--command", &entry_point_, "What to run in place of an image's entry point", "COMMAND"},
      {"--workdir", &workdir_, "Where the job's code is, if not beside its file", "DIR"},
      {"--volume", &volumes_, "Put a directory in place of a claim or volume; may be repeated",
       "NAME=DIR"},
      {"--container", &container_, "Run each process in its image, through podman or docker"},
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
  if (retries_) limit_restarts(job, *retries_);
  if (timeout_) {
    job.timeout = duration_argument("--timeout", *timeout_);
    if (job.timeout == Duration::zero()) {
      throw Error("--timeout 0 would fail the job at once; leave it out for no limit");
    }
  }
  if (workdir_) job.workdir = absolute_path(*workdir_);
  for (const std::string& text : reading_.env) {
    if (file_ && !contains(text, "=")) continue;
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

void JobInput::choose_target(const Job& job, Severity obstacles, Diagnostics& diagnostics) const {
  const Node flag = Node::plain(target_.value_or(""));
  const auto type =
      target_ ? Field(flag, "--on", diagnostics).choice<TargetType>() : job.target.type;
  if (!type || type == TargetType::kLocal) return;
  diagnostics.add({target_ ? Severity::kError : obstacles,
                   target_ ? Place{{}, "--on"} : job.where("target"),
                   type == TargetType::kYarn
                       ? "YARN is not a target of Covey"
                       : format("this release of Covey cannot run on {} yet", name_of(*type)),
                   "pass --on local to run on this machine"});
}

LocalOptions JobInput::local_options() const {
  LocalOptions options{.workdir = workdir_.value_or("")};
  for (const std::string& text : volumes_) {
    const auto [name, directory] = assignment("--volume", text);
    if (!exists(directory))
      throw Error(format("--volume {}: there is no {}", name, quote(directory)));
    options.volumes[name] = absolute_path(directory);
  }
  if (container_) options.engine = find_container_engine();
  if (container_ && !options.engine)
    throw Error("--container needs podman or docker, and neither is on PATH");
  return options;
}

void JobInput::fill_in_entry_point(Gang& gang, Diagnostics& diagnostics) const {
  if (!entry_point_) return;
  if (trim(*entry_point_).empty()) throw Error("--command is empty");
  bool used = false;
  for (Role& role : gang.job.roles) {
    if (!gang.lacks_command(role)) continue;
    used = true;
    const Command arguments = std::exchange(role.setup.entry_arguments, {});
    role.command = {.script = *entry_point_};
    if (arguments.empty()) continue;
    const bool plain =
        is_single_program(*entry_point_) && only_alphanumeric_or(*entry_point_, " _./:=,+-");
    Strings argv = plain ? shell_commands(*entry_point_).front()
                         : Strings{"sh", "-c", escape_references(*entry_point_) + " \"$@\"", "sh"};
    argv.insert(argv.end(), arguments.argv.begin(), arguments.argv.end());
    role.command = {.argv = std::move(argv), .expands = true};
  }
  if (!used)
    diagnostics.warning({{}, "--command"},
                        "has no effect, because every role has a command of its own");
}

std::string JobInput::choose_output(const LocalJob& local, Store& store) const {
  const Job& job = local.gang.job;
  if (!output_) {
    if (!job.output.path.empty()) return job.absolute(job.output.path);
    const auto claim = local.options.volumes.find(job.output.claim);
    return claim != local.options.volumes.end() ? claim->second : store.default_output(local.id);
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
    choose_target(*job, obstacles, diagnostics);
    const std::string checkout = store.dir_of(id).code();
    std::string spec = stored_form_of(*job);
    if (job->code && job->code->mount_path.empty()) start_in_checkout(*job, checkout);
    local = LocalJob{.gang = check_job(std::move(*job), diagnostics),
                     .id = std::move(id),
                     .options = local_options(),
                     .checkout = checkout,
                     .spec = std::move(spec)};
    check_external_plugins(local->gang, diagnostics);
    fill_in_entry_point(local->gang, diagnostics);
    local->share = survey_machine(local->gang, local->options, obstacles, diagnostics);
  }
  print_diagnostics(diagnostics);
  if (!local || diagnostics.has_errors()) return std::nullopt;
  if (no_gpu_) local->share.gpus.emplace();
  local->output = choose_output(*local, store);
  return local;
}

}  // namespace covey
