#include "cli/submitter.h"

#include <algorithm>
#include <filesystem>
#include <future>

#include "base/format.h"
#include "base/utf8.h"
#include "cli/profiles.h"
#include "cli/terminal.h"
#include "cli/upload.h"
#include "job/formats/covey_writer.h"
#include "job/formats/patch.h"
#include "job/formats/pipeline.h"
#include "runtime/store/left_out.h"
#include "runtime/store/provenance.h"
#include "server/workflow/sampler.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/python_path.h"
#include "targets/registry.h"

namespace covey {
namespace {

// JSON carries nothing else unchanged.
bool is_utf8(std::string_view text) { return valid_utf8_size(text) == text.size(); }

std::string dump_unchanged(const Json& json) {
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    throw Error(
        "an argument or a path of this job is not UTF-8, which a server cannot take; `covey run` "
        "can");
  }
}

Job without_cluster_secrets(Job job) {
  if (!capabilities_of(job.target.type).keeps_secrets) return job;
  const auto is_clusters = [](const EnvVar& variable) {
    return variable.source == EnvSource::kSecret;
  };
  std::erase_if(job.env, is_clusters);
  for (Role& role : job.roles) std::erase_if(role.env, is_clusters);
  return job;
}

}  // namespace

Json environment_json() {
  Json variables = Json::object();
  for (const std::string& entry : current_environment()) {
    const size_t equals = entry.find('=');
    const std::string name = entry.substr(0, equals);
    if (equals == std::string::npos || name.empty() || name == "COVEY_TOKEN" ||
        name == kSnapshotVariable || name == kSnapshotOfVariable)
      continue;
    if (is_utf8(entry)) {
      variables[name] = entry.substr(equals + 1);
    } else {
      print_remark(
          format("warning: {} is not UTF-8, so the job does not inherit it", printable(name)));
    }
  }
  return variables;
}

void send_snapshot(ServerClient& server, int64_t limit, const std::string& root,
                   const Strings& left_out, Json& request,
                   const std::function<void(const Inventory&)>& check) {
  const Inventory inventory = take_inventory(root, left_out, limit);
  if (check) check(inventory);
  if (!inventory.ignored.empty()) print_remark(describe_ignored(inventory));
  request["snapshot"] = upload_snapshot(server, inventory);
  for (const std::string& path : inventory.ignored) {
    if (is_utf8(path) && request["leftOut"].size() < kMostLeftOut)
      request["leftOut"].push_back(path);
  }
  if (const std::string absolute = absolute_path(root); is_utf8(absolute))
    request["environment"][kSnapshotOfVariable] = absolute;
}

Json Submitter::submit() && {
  request_ = {{"environment", environment_json()}, {"carryOn", options_.carry_on}};
  for (const std::string& text : options_.labels) {
    const auto [name, value] = assignment("--label", text);
    request_["labels"][name] = value;
  }
  if (options_.queue) request_["queue"] = *options_.queue;
  if (options_.priority) request_["priority"] = *options_.priority;
  for (const std::string& job : options_.after) request_["after"].push_back(resolve_awaited(job));
  if (const auto [output, earlier] = input_.stated_output(jobs_); output) {
    request_["output"] = *output;
    left_out_.insert(*output);
    if (!earlier.empty()) request_["workdirFrom"] = earlier;
  }
  const std::optional<std::string>& name = options_.template_name;
  if (name) use_template();
  if (!name && !read_jobs()) return nullptr;
  return jobs_.server().call({"POST",
                              name ? format("/templates/{}/jobs", url_encode(*name)) : "/jobs",
                              dump_unchanged(request_),
                              {{"Content-Type", "application/vnd.covey.submission+json"},
                               {"Idempotency-Key", random_hex(16)}}});
}

void Submitter::use_template() {
  request_.update(input_.as_template_request());
  for (const SweepParam& param : options_.sweep.params)
    request_["sweep"][param.name] = param.values;
  if (options_.sweep.parallel > 0) request_["parallel"] = options_.sweep.parallel;
}

bool Submitter::read_jobs() {
  const auto read = [&](const Params& set) {
    found_ = {};
    std::optional<Job> job = input_.load_as_written(set, found_);
    if (job && options_.is_once) job->schedule.reset();
    return job;
  };
  std::optional<Job> first = read_with_sweep(read, input_.set(), options_.sweep);
  if (first && !first->sweep && options_.sweep.parallel > 0)
    throw Error("--parallel is for a sweep, and this is one job");
  if (first && !found_.has_errors()) resolve_after(*first);
  if (first && !first->steps.empty()) {
    read_pipeline(std::move(*first));
  } else if (first && first->sweep) {
    read_sweep(std::move(*first), read);
  } else if (first && take(std::move(*first))) {
    request_["spec"] = specs_.front();
  }
  if (found_.has_errors()) print_diagnostics(found_);
  if (found_.has_errors()) return false;
  if (!shared_output_.empty()) {
    print_remark(
        format("warning: several jobs of the sweep have the output {}, and may overwrite each "
               "other's checkpoints",
               shared_output_));
  }
  if (!is_pipeline_ || input_.states_target()) request_["on"] = target_;
  request_["file"] = input_.file();
  std::future<std::optional<GitState>> git = std::async(look_at_git, workdir_);
  if (has_snapshot_) {
    left_out_.insert(default_home());
    send_snapshot(jobs_.server(), server().at("snapshotLimit"), workdir_,
                  {left_out_.begin(), left_out_.end()}, request_,
                  [this](const Inventory& inventory) { check_snapshot(inventory); });
  }
  if (const std::optional<GitState> state = git.get())
    request_["git"] = {{"commit", state->commit}, {"dirty", state->is_dirty}};
  return true;
}

// A grid with no goal is not what `last` means elsewhere, but nobody waits for one of its jobs.
std::string Submitter::resolve_awaited(const std::string& reference) {
  std::string id = jobs_.resolve(reference);
  if (reference != "last" || is_group_id(id)) return id;
  const Json group = jobs_.status(id).at("group");
  return group.is_string() ? group.get<std::string>() : id;
}

void Submitter::resolve_after(const Job& job) {
  if (job.schedule && !options_.after.empty())
    found_.error(job.where("schedule"), "does not go with --after", "make the jobs `steps`");
  // The server does the same, and could not say where the name was written.
  for (const std::string& name : job.after) {
    try {
      jobs_.resolve(name);
    } catch (const Error& error) {
      if (error.exit_code() != kExitBadInput) throw;
      found_.error(job.where("after"), error.what());
    }
  }
}

void Submitter::read_sweep(Job first, const JobReader& read) {
  const Sweep sweep = first.sweep.value();
  if (sweep.is_plain_grid()) {
    if (found_.has_errors() && !take(first)) return;
    read_grid_jobs(read, input_.set(), sweep, [this](Job job) { return take(std::move(job)); });
    request_["specs"] = specs_;
    if (sweep.parallel > 0) request_["parallel"] = sweep.parallel;
    return;
  }
  Node document = sweep_document(first, input_.set());
  if (options_.is_once) document.erase("schedule");
  request_["spec"] = flow_text(document);
  take_patched(std::move(first));
}

void Submitter::read_pipeline(Job pipeline) {
  if (request_.contains("output"))
    throw Error("--output is for one job; give each step of a pipeline its own `output`");
  if (found_.has_errors()) return;
  is_pipeline_ = true;
  input_.adapt(pipeline, found_);
  workdir_ = pipeline.absolute(pipeline.workdir);
  Diagnostics all = found_;
  read_steps(pipeline, [&](const PipelineStep& /*step*/, Job job, const Params& /*stand_ins*/,
                           Diagnostics& found) {
    found_ = std::move(found);
    take_patched(std::move(job));
    all.absorb(found_);
    return !all.full();
  });
  found_ = std::move(all);
  if (!found_.has_errors()) print_diagnostics(found_);
  request_["spec"] = flow_text(pipeline_document(pipeline));
}

bool Submitter::take(Job job) {
  job.sweep.reset();
  if (!adapt(job)) return false;
  specs_.push_back(dump_unchanged(write_covey(job)));
  return true;
}

// The server reads it for itself, and is told only what has been changed here.
bool Submitter::take_patched(Job job) {
  if (job.sweep && job.sweep->method == SearchMethod::kOptuna) check_optuna(job);
  job.sweep.reset();
  const Json before = write_covey(job);
  if (!adapt(job)) return false;
  request_["patches"].push_back(patch_between(before, write_covey(job)));
  return true;
}

// False once there is an error.
bool Submitter::adapt(Job& job) {
  const bool is_first = taken_++ == 0;
  const bool is_new_kind = is_first || is_pipeline_;
  input_.adapt(job, found_, is_pipeline_);
  if (is_first && !is_pipeline_) workdir_ = job.absolute(job.workdir);
  if (capabilities_of(job.target.type).uses_this_machine && !input_.states_target()) {
    if (is_new_kind) aim(job);
    aim_at(job, target_, {{}, "--queue"}, found_);
  }
  target_ = job.target.type;
  const Diagnostics from_reading = found_;
  check_job_and_target(job, found_);
  if (is_new_kind && !found_.has_errors()) {
    found_ = from_reading;
    meet_server(job);
  }
  if (found_.has_errors()) return false;
  take_secrets(job);
  note_output(job);
  if (wants_snapshot_) move_into_snapshot(job);
  if (found_.has_errors()) return false;
  if (is_first && !is_pipeline_) print_diagnostics(found_);
  return true;
}

const Json& Submitter::server() {
  if (server_.is_null()) server_ = jobs_.server().call({"GET", "/server"});
  return server_;
}

// A job with errors starts no server.
void Submitter::aim(const Job& job) {
  Diagnostics trial = found_;
  check_job_and_target(job, trial);
  target_ = driver_named({}).name();
  if (trial.has_errors()) return;
  const std::string queue = options_.queue.value_or(job.queue);
  const Json queues = server().value("queueTargets", Json::object());
  target_ = queues.value(queue.empty() ? "default" : queue, target_);
}

void Submitter::take_secrets(const Job& job) {
  for (const auto& [reference, value] : read_secrets(without_cluster_secrets(job), found_)) {
    if (!is_utf8(value)) {
      throw Error(format("the secret in {} is not UTF-8 text; encode it, with base64 say",
                         quote(reference.second)));
    }
    if (reference.first == EnvSource::kFromFile) {
      request_["files"][reference.second] = value;
      // A snapshot outlives its jobs, and a secret must not.
      left_out_.insert(job.absolute(reference.second));
    }
    if (reference.first == EnvSource::kFromEnv) request_["environment"][reference.second] = value;
  }
}

void Submitter::meet_server(const Job& job) {
  const bool is_here = server()["host"] == host_name();
  RunOptions options = input_.run_options(is_here);
  options.queued = true;
  prepare_job({.job = job,
               .purpose = is_here ? Purpose::kSubmit : Purpose::kCheck,
               .id = new_job_id(),
               .options = options},
              found_);
  if (is_here || options_.in_place) request_["directory"] = job.directory;
  request_.update({{"volumes", options.volumes},
                   {"container", input_.wants_container()},
                   {"mountWorkdir", !options.workdir.empty()},
                   {"command", options.entry_point}});
  const bool is_in_image = !driver_named(target_).capabilities_for(job).shares_files &&
                           !job.ship_workdir && options.workdir.empty();
  wants_snapshot_ = !options_.in_place && !job.code && !is_in_image;
  has_snapshot_ = has_snapshot_ || wants_snapshot_;
  if (wants_snapshot_ && !is_directory(workdir_) && !found_.has_errors())
    found_.error(job.where("workdir"), "there is no directory " + quote(workdir_));
}

void Submitter::check_optuna(const Job& job) {
  if (found_.has_errors() || server()["host"] != host_name()) return;
  const std::string named = python_in(join(job.command_of(job.roles.front()).to_argv(), "\n"));
  const std::string python =
      find_program(named, get_env("PATH").value_or(""), job.directory) ? named : "python3";
  // Importing it would take a second.
  const Captured found =
      capture({{python, "-c", "import importlib.util as u; exit(u.find_spec('optuna') is None)"},
               current_environment(),
               job.directory},
              {}, {std::chrono::minutes(1), size_t{1} << 20U});
  if (found.status.ok()) return;
  found_.error(
      job.where("sweep.method"), format("{} has no Optuna", quote(python)),
      format("run `{} -m pip install optuna`, or use `method: random`", printable(python)));
}

void Submitter::note_output(const Job& job) {
  const std::string output =
      request_.value("output", job.output.path.empty() ? "" : job.absolute(job.output.path));
  if (output.empty()) return;
  if (!outputs_.insert(output).second && !is_pipeline_) shared_output_ = output;
  left_out_.insert(output);
}

void Submitter::move_into_snapshot(Job& job) {
  if (job.absolute(job.workdir) != workdir_ && !is_pipeline_) {
    found_.error(job.where("workdir"),
                 "differs between the jobs of the sweep, which share one snapshot",
                 "pass --no-snapshot");
  }
  const auto move = [&](std::string& workdir, const Place& place) {
    const std::string directory = job.absolute(workdir);
    const std::filesystem::path inside =
        std::filesystem::path(directory).lexically_relative(workdir_);
    const bool is_outside = *inside.begin() == "..";
    workdir = is_outside ? directory : inside.string();
    if (!is_outside && inside != "." && is_directory(directory)) inner_directories_.insert(workdir);
    if (is_outside) {
      found_.warning(
          place, format("is outside the {}'s workdir, so it is used in place and not snapshotted",
                        is_pipeline_ ? "pipeline" : "job"));
    }
  };
  for (Role& role : job.roles) {
    if (!role.workdir.empty()) move(role.workdir, job.where_in(role, "workdir"));
  }
  move(job.workdir, job.where("workdir"));
  if (job.workdir == ".") job.workdir.clear();
}

void Submitter::check_snapshot(const Inventory& inventory) const {
  for (const std::string& directory : inner_directories_) {
    const auto provides = [&](const Inventory::Entry& entry) {
      return entry.path == directory ||
             (entry.kind == Inventory::Kind::kLink && directory.starts_with(entry.path + "/"));
    };
    if (std::ranges::any_of(inventory.entries, provides)) continue;
    throw Error(
        format("a {2}'s workdir, {0}, is left out of the snapshot; add the line !{1} to "
               ".coveyignore, or pass --no-snapshot",
               quote(directory), printable(directory), is_pipeline_ ? "step" : "role"));
  }
}

}  // namespace covey
