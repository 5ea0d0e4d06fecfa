#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "cli/carry_on.h"
#include "cli/commands.h"
#include "cli/job_input.h"
#include "cli/jobs.h"
#include "cli/outcome.h"
#include "cli/profiles.h"
#include "cli/terminal.h"
#include "cli/upload.h"
#include "job/formats/covey_writer.h"
#include "job/formats/sweep.h"
#include "runtime/store/left_out.h"
#include "runtime/store/store.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/host/host_job.h"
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

class Submit final : public CliCommand {
 public:
  std::vector<Argument> arguments() override {
    std::vector<Argument> all = input_.arguments();
    all.insert(
        all.end(),
        {{"-q,--queue", &queue_, "The queue to wait in", "NAME"},
         {"-p,--priority", &priority_,
          "Higher goes before your other jobs, and preempts resumable ones", "N", false,
          std::numeric_limits<int>::min()},
         {"-l,--label", &labels_, "A label to find it by; may be repeated", "NAME=VALUE"},
         {"--sweep", &sweep_, "One job for each value; repeat it for every combination",
          "NAME=A,B"},
         {"--parallel", &parallel_, "How many of a sweep's jobs may run at once", "N", false, 1},
         {"--no-snapshot", &in_place_,
          "Run in the workdir itself, not in a copy of it as it is now"},
         {"--template", &template_, "Submit one of the server's templates, in place of a file",
          "NAME"},
         {"--json", &json_, "Print the job as JSON; `ids` has all of a sweep's"}});
    return all;
  }

  Strings* trailing_words() override { return input_.trailing_words(); }

  int run() override {
    jobs_ = open_jobs();
    request_ = {{"environment", environment_json()}};
    for (const std::string& text : labels_) {
      const auto [name, value] = assignment("--label", text);
      request_["labels"][name] = value;
    }
    request_["carryOn"] = carry_on_line("submit", arguments(), *trailing_words());
    if (queue_) request_["queue"] = *queue_;
    if (priority_) request_["priority"] = *priority_;
    if (const auto [output, earlier] = input_.stated_output(*jobs_); output) {
      request_["output"] = *output;
      left_out_.insert(*output);
      if (!earlier.empty()) request_["workdirFrom"] = earlier;
    }
    if (template_) use_template();
    if (!template_ && !read_jobs()) return kExitBadInput;
    Json answer = jobs_->server().call(
        {"POST",
         template_ ? format("/templates/{}/jobs", url_encode(*template_)) : "/jobs",
         dump_unchanged(request_),
         {{"Content-Type", "application/vnd.covey.submission+json"},
          {"Idempotency-Key", random_hex(16)}}});
    announce(answer);
    return kExitSuccess;
  }

 private:
  Sweep asked_sweep() const {
    Sweep sweep{.parallel = parallel_.value_or(0)};
    for (const std::string& text : sweep_) {
      auto [name, list] = assignment("--sweep", text);
      if (list.starts_with('[') && list.ends_with(']'))
        throw Error(format("--sweep {} has brackets; write it like lr=0.1,0.01", quote(text)));
      Strings values = split(list, ',');
      for (std::string& value : values) {
        value = std::string(trim(value));
        if (value.empty())
          throw Error(
              format("--sweep {} has an empty value; write it like lr=0.1,0.01", quote(text)));
      }
      sweep.params.emplace_back(std::move(name), std::move(values));
    }
    return sweep;
  }

  void use_template() {
    request_.update(input_.as_template_request());
    for (const auto& [name, values] : asked_sweep().params) request_["sweep"][name] = values;
    if (parallel_) request_["parallel"] = *parallel_;
  }

  // Everything is read and checked here, where errors can point into the user's own file.
  bool read_jobs() {
    const auto read = [&](const Params& set) {
      found_ = {};
      return input_.load(set, found_);
    };
    const auto sweep = read_sweep_jobs(read, input_.set(), asked_sweep(),
                                       [this](Job job) { return take(std::move(job)); });
    if (found_.has_errors()) print_diagnostics(found_);
    if (found_.has_errors()) return false;
    if (!sweep && parallel_) throw Error("--parallel is for a sweep, and this is one job");
    if (!shared_output_.empty()) {
      print_remark(
          format("warning: several jobs of the sweep have the output {}, and may overwrite each "
                 "other's checkpoints",
                 shared_output_));
    }
    request_[sweep ? "specs" : "spec"] = sweep ? Json(specs_) : Json(specs_.front());
    if (sweep && sweep->parallel > 0) request_["parallel"] = sweep->parallel;
    request_["on"] = target_;
    request_["file"] = input_.file();
    if (!root_.empty()) send_snapshot();
    return true;
  }

  void send_snapshot() {
    const Inventory inventory =
        take_inventory(root_, {left_out_.begin(), left_out_.end()}, server_.at("snapshotLimit"));
    for (const std::string& directory : role_directories_) {
      const auto provides = [&](const Inventory::Entry& entry) {
        return entry.path == directory ||
               (entry.kind == Inventory::Kind::kLink && directory.starts_with(entry.path + "/"));
      };
      if (std::ranges::any_of(inventory.entries, provides)) continue;
      throw Error(
          format("a role's workdir, {0}, is left out of the snapshot; add the line !{1} to "
                 ".coveyignore, or pass --no-snapshot",
                 quote(directory), printable(directory)));
    }
    if (!inventory.ignored.empty()) print_remark(describe_ignored(inventory));
    request_["snapshot"] = upload_snapshot(jobs_->server(), inventory);
    for (const std::string& path : inventory.ignored) {
      if (is_utf8(path) && request_["leftOut"].size() < kMostLeftOut)
        request_["leftOut"].push_back(path);
    }
    if (const std::string root = absolute_path(root_); is_utf8(root))
      request_["environment"][kSnapshotOfVariable] = root;
  }

  bool take(Job job) {
    const bool is_first = specs_.empty();
    if (capabilities_of(job.target.type).uses_this_machine && !input_.states_target()) {
      Diagnostics trial = found_;
      if (is_first) check_job_and_target(job, trial);
      if (is_first && !trial.has_errors()) target_ = target_of_queue(queue_.value_or(job.queue));
      aim_at(job, target_, {{}, "--queue"}, found_);
    }
    target_ = job.target.type;
    const Diagnostics from_reading = found_;
    check_job_and_target(job, found_);
    if (is_first && !found_.has_errors()) meet_server(job, from_reading);
    if (found_.has_errors()) return false;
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
    note_output(job);
    if (!root_.empty()) move_into_snapshot(job);
    if (found_.has_errors()) return false;
    if (is_first) print_diagnostics(found_);
    specs_.push_back(dump_unchanged(write_covey(job)));
    return true;
  }

  std::string target_of_queue(const std::string& queue) {
    server_ = jobs_->server().call({"GET", "/server"});
    const Json queues = server_.value("queueTargets", Json::object());
    return queues.value(queue.empty() ? "default" : queue, driver_named({}).name());
  }

  static Job without_cluster_secrets(Job job) {
    if (!capabilities_of(job.target.type).keeps_secrets) return job;
    const auto is_clusters = [](const EnvVar& variable) {
      return variable.source == EnvSource::kSecret;
    };
    std::erase_if(job.env, is_clusters);
    for (Role& role : job.roles) std::erase_if(role.env, is_clusters);
    return job;
  }

  void meet_server(const Job& job, const Diagnostics& from_reading) {
    if (server_.is_null()) server_ = jobs_->server().call({"GET", "/server"});
    const bool is_here = server_["host"] == host_name();
    RunOptions options = input_.run_options(is_here);
    options.queued = true;
    found_ = from_reading;
    prepare_job({.job = job,
                 .purpose = is_here ? Purpose::kSubmit : Purpose::kCheck,
                 .id = new_job_id(),
                 .options = options},
                found_);
    if (is_here || in_place_) request_["directory"] = job.directory;
    request_.update({{"volumes", options.volumes},
                     {"container", input_.wants_container()},
                     {"mountWorkdir", !options.workdir.empty()},
                     {"command", options.entry_point}});
    const bool is_in_image = !driver_named(target_).capabilities_for(job).shares_files &&
                             !job.ship_workdir && options.workdir.empty();
    if (in_place_ || job.code || is_in_image) return;
    root_ = job.absolute(job.workdir);
    if (!is_directory(root_) && !found_.has_errors())
      found_.error(job.where("workdir"), "there is no directory " + quote(root_));
    left_out_.insert(default_home());
  }

  void note_output(const Job& job) {
    const std::string output =
        request_.value("output", job.output.path.empty() ? "" : job.absolute(job.output.path));
    if (output.empty()) return;
    if (!outputs_.insert(output).second) shared_output_ = output;
    left_out_.insert(output);
  }

  void move_into_snapshot(Job& job) {
    if (job.absolute(job.workdir) != root_) {
      found_.error(job.where("workdir"),
                   "differs between the jobs of the sweep, which share one snapshot",
                   "pass --no-snapshot");
    }
    job.workdir.clear();
    for (Role& role : job.roles) {
      if (role.workdir.empty()) continue;
      const std::string directory = job.absolute(role.workdir);
      const std::filesystem::path inside =
          std::filesystem::path(directory).lexically_relative(root_);
      const bool is_outside = *inside.begin() == "..";
      role.workdir = is_outside ? directory : inside.string();
      if (!is_outside && inside != "." && is_directory(directory))
        role_directories_.insert(role.workdir);
      if (is_outside)
        found_.warning(job.where_in(role, "workdir"),
                       "is outside the job's workdir, so it is used in place and not snapshotted");
    }
  }

  void announce(Json& answer) const {
    const Json& ids = answer.at("ids");
    // The server repeats those of a file, which have been shown.
    for (const Json& warning : template_ ? answer.at("warnings") : Json::array()) {
      print_remark(format("{}: {}: {}", shown(warning, "severity"), shown(warning, "field"),
                          shown(warning, "message")));
    }
    const std::string group = shown(answer, "group");
    print_remark(group.empty()
                     ? format("submitted {0} ({1}) to queue {2}; `covey attach {1}` follows it",
                              shown(answer, "name"), shown(answer, "id"), shown(answer, "queue"))
                     : format("submitted {} to queue {} as {}; `covey metrics {}` compares them",
                              counted(std::ssize(ids), "job"), shown(answer, "queue"), group,
                              group));
    if (json_) {
      print_json(answer);
    } else {
      print_data(join(ids.get<Strings>(), "\n") + "\n");
    }
  }

  JobInput input_;
  std::optional<std::string> queue_;
  std::optional<int> priority_;
  Strings labels_;
  Strings sweep_;
  std::optional<int> parallel_;
  std::optional<std::string> template_;
  bool in_place_ = false;
  bool json_ = false;

  std::unique_ptr<Jobs> jobs_;
  std::string target_ = driver_named({}).name();
  Json server_;
  Json request_;
  Diagnostics found_;  // About the job at hand.
  Strings specs_;
  std::string root_;  // Of the snapshot. Empty if there is none.
  std::set<std::string> left_out_;
  std::set<std::string> role_directories_;  // From the root.
  std::set<std::string> outputs_;
  std::string shared_output_;
};

}  // namespace

const CommandEntry kSubmitCommand{
    "submit", "Queue a job on the server, and print its id",
    "  covey submit job.yaml\n"
    "  covey submit job.yaml --queue research --priority 10\n"
    "  covey submit job.yaml --sweep lr=0.1,0.01 --sweep seed=1,2 --parallel 2\n"
    "  covey submit -f pytorch --gpus 4 -n gpu -- python train.py",
    make_command<Submit>};

}  // namespace covey
