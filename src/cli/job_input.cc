#include "cli/job_input.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "base/shell.h"
#include "base/utf8.h"
#include "cli/jobs.h"
#include "cli/profiles.h"
#include "cli/terminal.h"
#include "job/formats/covey_reader.h"
#include "job/formats/sweep.h"
#include "job/frameworks/registry.h"
#include "job/spec/restarts.h"
#include "job/spec/validate.h"
#include "runtime/store/workdir.h"
#include "system/http/message.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/container.h"
#include "targets/registry.h"

namespace covey {
namespace {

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

// The status of the job that --output names in full, or null. The start of an id is also what a
// directory might be called, so it names none.
Json job_meant_by(Jobs& jobs, const std::string& word) {
  Json job;
  try {
    job = jobs.status(jobs.resolve(word));
    if (job.contains("kind")) {
      throw AmbiguousJob(
          format("{0} is a {1}, and this is for one job; `covey status {0}` lists its jobs",
                 job.value("id", ""), job.value("kind", "")));
    }
  } catch (const Error& error) {
    const auto* refusal = dynamic_cast<const HttpError*>(&error);
    const bool names_none = refusal != nullptr
                                ? refusal->status() == 404
                                : dynamic_cast<const NoSuchJob*>(&error) != nullptr &&
                                      dynamic_cast<const AmbiguousJob*>(&error) == nullptr;
    if (error.exit_code() != kExitBadInput) throw;
    if (is_directory(word) || (names_none && word != "last")) return nullptr;
    throw;
  }
  if (word == "last" || job["id"] == word || job["name"] == word) return job;
  if (is_directory(word)) return nullptr;
  throw Error(format("--output {0} could be job {1} or a new directory; write {1} or ./{0}",
                     printable(word), job["id"].get<std::string>()));
}

void refuse_removed_job(const std::string& word) {
  const Store store(default_home());
  Strings kept{store.default_output(word), kept_workdir(store.home(), word)};
  std::erase_if(kept, [&](const std::string& path) { return word.empty() || !exists(path); });
  if (kept.empty()) return;
  throw Error(format("--output: job {} has been removed, and its files are in {}; use those paths",
                     word, join(kept, " and ")));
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
      {"--runtime", &runtimes,
       "A file with Kubeflow Trainer runtimes or Volcano JobTemplates; may be repeated", "FILE"},
      {"-e,--env", &env,
       "A ksonnet environment; or, for run and plan, NAME=VALUE for every process", "NAME"},
      {"--envsubst", &envsubst, "Fill in $VAR and ${VAR} from the environment"}};
}

Params ReadingArguments::parameters() const {
  Params params;
  for (const std::string& text : set) params.push_back(assignment("--set", text));
  return params;
}

LoadOptions ReadingArguments::options() const {
  LoadOptions options{.set = parameters(), .job = job};
  for (const std::string& file : runtimes) options.runtimes.push_back(read_input(file));
  for (const std::string& text : env) {
    if (!contains(text, "=")) options.ksonnet_environment = text;
  }
  if (envsubst) options.envsubst = get_env;
  return options;
}

std::vector<Argument> JobInput::arguments() {
  std::vector<Argument> all{
      {"FILE", &file_, "The job's file, or - for standard input; or else a command after --"},
      {"-f,--framework", &framework_, join(framework_names(), ", "), "NAME"},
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
      {"--resumable", &resumable_, "It resumes from its checkpoints, so Covey may restart it"},
      {"--retries", &retries_, "How often to restart after a failure", "N"},
      {"--timeout", &timeout_, "Fail the job after this long, like 90s or 1h30m", "DURATION"},
      {"--output", &output_,
       "Use this directory as the output, or carry on with an earlier job's files", "DIR|JOB"},
      {"--on", &target_,
       "Where to run, whatever the file says: " + join(driver_names(), ", ") +
           ", a profile, or ssh://HOST,HOST",
       "TARGET"}};
  for (Argument& argument : reading_.arguments()) all.push_back(std::move(argument));
  return all;
}

std::string JobInput::file() const { return file_ && *file_ != "-" ? absolute_path(*file_) : ""; }

Job JobInput::job_from_command() const {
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

std::optional<Job> JobInput::load_as_written(const Params& set, Diagnostics& diagnostics) const {
  if (file_ && !command_.empty()) throw Error("give a job file or a command after --, not both");
  if (!command_.empty() && !set.empty())
    throw Error("--set and --sweep need a job file that has `params`");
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
  if (!read_once_) read_once_.emplace(read_input(*file_), reading_.options());
  read_once_->second.set = set;
  return load_job(read_once_->first, read_once_->second, diagnostics);
}

void JobInput::apply_overrides(Job& job, Diagnostics& diagnostics) const {
  const auto from_flag = [&](const std::string& path, const char* flag) {
    job.where.record(path, {{}, flag});
  };
  if (framework_) {
    job.framework = lower(*framework_);
    from_flag("framework", "--framework");
  }
  if (resumable_) job.resumable = true;
  if (retries_) limit_restarts(job, *retries_);
  if (timeout_) {
    job.timeout = duration_argument("--timeout", *timeout_);
    if (job.timeout == Duration::zero()) {
      throw Error("--timeout 0 would fail the job at once; leave it out for no limit");
    }
  }
  for (const std::string& text : reading_.env) {
    if (file_ && !contains(text, "=")) continue;
    const auto [name, value] = assignment("--env", text);
    const auto is_replaced = [&key = name](const EnvVar& old) { return old.name == key; };
    for (Role& role : job.roles) std::erase_if(role.env, is_replaced);
    std::erase_if(job.env, is_replaced);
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

RunOptions JobInput::run_options(bool runs_here) const {
  RunOptions options{
      .workdir = workdir_.value_or(""), .entry_point = entry_point_, .hides_gpus = no_gpu_};
  for (const std::string& text : volumes_) {
    const auto [name, directory] = assignment("--volume", text);
    if (runs_here && !exists(directory))
      throw Error(format("--volume {}: there is no {}", name, quote(directory)));
    options.volumes[name] = absolute_path(directory);
  }
  if (container_) options.engine = "";
  if (!container_ || !runs_here) return options;
  options.engine = find_container_engine();
  if (!options.engine) throw Error("--container needs podman or docker, and neither is on PATH");
  return options;
}

JobInput::StatedOutput JobInput::stated_output(Jobs& jobs) const {
  if (!output_) return {};
  const std::string& word = *output_;
  if (word.starts_with("claim:")) return {word};
  const std::string directory = absolute_path(word);
  if (contains(word, "/")) return {directory};
  const Json job = job_meant_by(jobs, word);
  if (job.is_null() && !is_directory(directory)) refuse_removed_job(word);
  if (job.is_null()) {
    // A mistyped job would otherwise start again from nothing, unnoticed.
    if (!is_directory(directory))
      print_remark(
          format("there is no job or directory {}, so the output is a new directory", quote(word)));
    return {directory};
  }
  const std::string id = job["id"];
  const std::string output = job["output"];
  if (output.empty()) throw Error(format("--output: job {} is another user's", id));
  if (is_directory(directory) && output == directory) return {directory};
  if (is_directory(directory)) {
    throw Error(format("--output {0} could be job {1} or a directory; write {1} or ./{0}",
                       printable(word), id));
  }
  print_remark(format("using the output of job {}, {}", id, output));
  // One that ended before it began has not taken the files that it was to start with.
  const bool is_skipped = job["attempt"] == 0 && is_final(phase_of(job)) &&
                          job.value("workdir", Json()).is_null() &&
                          job.value("workdirFrom", Json()).is_string();
  return {output, is_skipped ? job["workdirFrom"].get<std::string>() : id};
}

Json JobInput::origin(const Job& job) const {
  return {{"environment", lasting_variables(current_environment())},
          {"directory", job.directory},
          {"volumes", run_options(false).volumes},
          {"container", container_},
          {"mountWorkdir", workdir_.has_value()},
          {"allGpus", !no_gpu_},
          {"command", entry_point_}};
}

Json JobInput::as_template_request() const {
  if (file_ || !command_.empty())
    throw Error("give a template, a job file or a command, not several");
  if (framework_ || processes_ || replicas_ || gpus_ || resumable_ || retries_ || timeout_ ||
      workdir_ || !reading_.env.empty() || !reading_.runtimes.empty() || reading_.envsubst) {
    throw Error(
        "a template is changed through its parameters, with --set; `covey template show` prints "
        "it");
  }
  Json request{{"name", name_},
               {"job", reading_.job},
               {"on", target_},
               {"noGpu", no_gpu_},
               {"container", container_},
               {"command", entry_point_},
               {"volumes", run_options(false).volumes}};
  for (const auto& [name, value] : set()) request["set"][name] = value;
  return request;
}

void JobInput::adapt(Job& job, Diagnostics& diagnostics, bool is_step) const {
  if (name_ && !is_step) {
    job.name = *name_;
    job.where.record("name", {{}, "--name"});
  }
  if (workdir_ && !is_step) job.workdir = absolute_path(*workdir_);
  if (!job.steps.empty()) {
    Node defaults = job.document ? *job.document : Node::map();
    if (workdir_) defaults.at("workdir") = Node::string(escape_params(job.workdir));
    job.document = std::make_shared<const Node>(std::move(defaults));
    return;
  }
  apply_overrides(job, diagnostics);
  if (target_) aim_at(job, *target_, {{}, "--on"}, diagnostics);
}

JobInput::Prepared JobInput::prepare(Store& store, const std::string& id, Purpose purpose) const {
  Diagnostics diagnostics;
  Prepared prepared;
  std::optional<Job> job = load_as_written(set(), diagnostics);
  const bool is_workflow =
      job && (!job->steps.empty() || (purpose == Purpose::kRun && !job->after.empty()));
  if (is_workflow && !diagnostics.has_errors())
    return {.written = std::move(*job), .is_workflow = true};
  if (job && !is_workflow) {
    adapt(*job, diagnostics);
    if (purpose == Purpose::kRun && std::exchange(job->schedule, std::nullopt))
      print_remark("this runs it once, now; `covey submit` sets up its schedule");
    const StatedOutput stated = output_ ? stated_output(*open_local_jobs()) : StatedOutput();
    prepared.workdir_from = stated.workdir_from;
    narrow_sweep(*job, set());
    for (const Driver* driver : all_drivers()) {
      const bool is_free =
          !target_ && !container_ && capabilities_of(job->target.type).uses_this_machine;
      if (is_free && driver->surrounds_this_process())
        aim_at(*job, driver->name(), {{}, "--on"}, diagnostics);
    }
    prepared.written = *job;
    prepared.job =
        prepare_job({.job = std::move(*job),
                     .purpose = purpose,
                     .id = id,
                     .dir = store.dir_of(id),
                     .options = run_options(true),
                     .stated_output = stated.output,
                     .default_output = store.default_output(id),
                     .left_out = {store.home()},
                     .starts_with = JobRecord{.workdir_from = stated.workdir_from}.starts_with()},
                    diagnostics);
  }
  print_diagnostics(diagnostics);
  if (diagnostics.has_errors()) return {};
  const Job& checked = prepared.job->gang().job;
  prepared.target = driver_named(checked.target.type).capabilities_for(checked);
  return prepared;
}

}  // namespace covey
