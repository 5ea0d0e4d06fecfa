#include "server/queue/intake.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_writer.h"
#include "job/formats/encoding.h"
#include "job/formats/jsonnet/jsonnet.h"
#include "job/formats/load.h"
#include "job/formats/sweep.h"
#include "job/spec/limits.h"
#include "job/spec/objects.h"
#include "job/spec/validate.h"
#include "server/queue/heavy_turn.h"
#include "server/queue/queue.h"
#include "server/queue/request_fields.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/driver.h"
#include "targets/host/host_job.h"
#include "targets/order.h"
#include "targets/registry.h"

namespace covey {
namespace {

constexpr size_t kMostSubmissionBytes = size_t{256} << 20U;
constexpr size_t kLongestCarryOn = 4096;  // Each job of a sweep has a copy.
constexpr Duration kMostReadingTime = std::chrono::minutes(2);

std::map<std::string, std::string> text_map(const Field& field) {
  std::map<std::string, std::string> values;
  for (const Field& entry : field.entries()) values[entry.key()] = entry.text().value_or("");
  return values;
}

std::optional<std::string> absolute_text(const Field& field) {
  auto path = field.text();
  if (path && (!path->starts_with('/') || path->find('\0') != std::string::npos))
    field.expected("an absolute path");
  return path;
}

// Reads and checks one request to submit, outside the dispatcher's lock. It queues nothing.
class Intake {
 public:
  Intake(const Caller& caller, const Snapshots& snapshots, const QueueTargets& targets)
      : caller_(caller),
        account_(account_for(caller)),
        snapshots_(snapshots),
        queue_targets_(targets) {}

  Submission read(const Node& request, KeepGang keep) && {
    keep_ = keep;
    read_request(Field(request, "", diagnostics_));
    refuse_if_invalid(diagnostics_);
    for (std::string& spec : specs_) {
      input_.bytes = std::move(spec);
      Diagnostics reported_later;
      const auto source = decode_source(input_.name, input_.bytes, reported_later);
      if (source && is_jsonnet(*source)) turn_.take();
      const auto sweep = read_sweep_jobs([&](const Params& set) { return load(set); }, set_, sweep_,
                                         [&](Job job) { return take(std::move(job)); });
      refuse_if_invalid(diagnostics_);
      if (!sweep) continue;
      submission_.is_sweep = true;
      submission_.parallel = sweep->parallel;
    }
    submission_.context = dump(context_);
    submission_.snapshot = context_.snapshot;
    submission_.warnings = diagnostics_.sorted();
    return std::move(submission_);
  }

 private:
  void read_request(const Field& request) {
    Fields fields(request);
    read_specs(fields);
    read_files(fields);
    options_.job = fields["job"].text();
    options_.ksonnet_environment = fields["ksonnetEnvironment"].text();
    for (std::string& text : fields["runtimes"].texts()) {
      turn_.take_for(text.size());
      options_.runtimes.push_back({"runtime", std::move(text)});
    }
    for (auto& param : text_map(fields["set"])) set_.emplace_back(param);
    for (const Field& axis : fields["sweep"].entries())
      sweep_.params.emplace_back(axis.key(), axis.texts());
    submission_.parallel = sweep_.parallel = fields["parallel"].integer(1).value_or(0);

    name_ = fields["name"].text();
    queue_ = fields["queue"].text();
    priority_ = fields["priority"].integer();
    labels_ = text_map(fields["labels"]);
    target_ = read_driver_name(fields["on"]);
    drops_gpus_ = fields["noGpu"].boolean().value_or(false);
    const std::string& output = fields["output"].node().text;
    const bool is_on_cluster = target_ && !capabilities_of(*target_).shares_files &&
                               (output.starts_with("claim:") || output.starts_with("pod:/"));
    output_ = is_on_cluster ? fields["output"].text() : absolute_text(fields["output"]);
    workdir_from_ = fields["workdirFrom"].text().value_or("");
    directory_ = absolute_text(fields["directory"]);
    file_ = fields["file"].text().value_or("");
    carry_on_ = fields["carryOn"].text().value_or("");
    if (carry_on_.size() > kLongestCarryOn) carry_on_.clear();
    read_context(fields);
  }

  void read_specs(Fields& fields) {
    const Field one = fields["spec"];
    const Field many = fields["specs"];
    submission_.is_sweep = static_cast<bool>(many);
    if (one && many) one.error("does not go with `specs`");
    for (const Field& spec : many ? many.items() : std::vector{one}) {
      // As bytes, since UTF-16 is full of NULs.
      if (!spec.is_scalar()) spec.expected("the text of a job file");
      specs_.push_back(spec.node().text);
    }
    if (specs_.empty() && many.is_list()) many.error("is empty");
  }

  // A path is as the job file writes it, so it may be absolute or start with `./`.
  static std::string key_in_tree(const std::string& path) {
    return (std::filesystem::path("/") / path).lexically_normal().relative_path();
  }

  void read_files(Fields& fields) {
    const std::optional<std::string> name = fields["fileName"].text();
    input_.name = name.value_or("spec");
    const std::filesystem::path path = key_in_tree(input_.name);
    input_.directory = path.has_parent_path() ? "/" + path.parent_path().string() : "";
    input_.default_name = name ? name_from(path.stem().string()) : "job";
    files_ = text_map(fields["files"]);
    for (const auto& [where, text] : files_) imports_[key_in_tree(where)] = text;
    options_.imports = FileTree(imports_);
  }

  void read_context(Fields& fields) {
    if (account_.uid != geteuid()) context_.unix_user = account_.name;
    environment_ = text_map(fields["environment"]);
    for (const Field& entry : fields["environment"].entries()) {
      if (entry.key().empty() ||
          entry.key().find_first_of(std::string_view("=\0", 2)) != std::string::npos)
        entry.error("is not the name of a variable");
    }
    environment_.try_emplace("PATH", "/usr/local/bin:/usr/bin:/bin");
    // Another machine's user is not the one that the job runs as.
    const bool is_foreign = !directory_ || !context_.unix_user.empty();
    for (const auto& [name, value] :
         {std::pair("HOME", account_.home), {"USER", account_.name}, {"LOGNAME", account_.name}}) {
      if (is_foreign || !environment_.contains(name)) environment_[name] = value;
    }
    for (const auto& [name, value] : environment_)
      context_.environment.push_back(name + "=" + value);
    if (const auto digest = fields["snapshot"].text()) {
      context_.snapshot = Snapshots::name_for(caller_.user, *digest);
      if (!snapshots_.renew(context_.snapshot))
        fields["snapshot"].error("has not been uploaded", "PUT it under /snapshots first");
    }
    context_.left_out = fields["leftOut"].texts();
    context_.runs_in_place = directory_ && context_.snapshot.empty();
    for (const Field& volume : fields["volumes"].entries())
      context_.volumes[volume.key()] = absolute_text(volume).value_or("");
    context_.container = fields["container"].boolean().value_or(false);
    context_.mounts_workdir = fields["mountWorkdir"].boolean().value_or(false);
    context_.entry_point = fields["command"].text();
    context_.origin = dump({{"environment", lasting_variables(context_.environment)},
                            {"directory", directory_},
                            {"snapshot", fields["snapshot"].text()},
                            {"leftOut", context_.left_out},
                            {"volumes", context_.volumes},
                            {"container", context_.container},
                            {"mountWorkdir", context_.mounts_workdir},
                            {"command", context_.entry_point}});
  }

  std::optional<Job> load(const Params& set) {
    if (now() > give_up_)
      throw HttpError(
          413, "reading the sweep ran past the limit of 2 minutes; send its jobs as `specs`");
    turn_.take_for(input_.bytes.size());
    options_.set = set;
    found_ = {};
    std::optional<Job> job = load_job(input_, options_, found_);
    if (!job) diagnostics_.absorb(found_);
    return job;
  }

  // False once there is an error.
  bool take(Job job) {
    apply_overrides(job);
    check_target(job);
    take_secrets(job.env, job);
    for (const Role& role : job.roles) {
      take_secrets(role.env, job);
      for (const Companion& companion : role.setup.companions) take_secrets(companion.env, job);
    }
    JobDocuments documents{.spec = stored_form_of(job)};
    if (!job.objects.empty() || job.code) documents.secret_spec = dump(write_covey(job));
    const std::unique_ptr<PreparedJob> prepared = check_for_target(std::move(job));
    // The jobs of a sweep would all say the same.
    if (submission_.jobs.empty() || found_.has_errors()) diagnostics_.absorb(found_);
    if (found_.has_errors()) return false;
    const Gang& gang = prepared->gang();
    turn_.take_for(documents.spec.size());
    bytes_ += documents.spec.size() + documents.secret_spec.size();
    if (bytes_ > kMostSubmissionBytes || std::ssize(submission_.jobs) == kMaxSweepJobs) {
      throw HttpError(413, "the sweep is past the limit of 100,000 jobs or 256 MiB of specs");
    }
    if (keep_ == KeepGang::kYes && submission_.jobs.empty()) submission_.first_gang = gang;
    submission_.jobs.push_back({record_for(gang), demand_of(gang.job), std::move(documents)});
    submission_.jobs.back().record.output = prepared->output();
    return true;
  }

  std::unique_ptr<PreparedJob> check_for_target(Job job) {
    RunOptions options{
        .volumes = context_.volumes, .entry_point = context_.entry_point, .queued = true};
    if (context_.container) options.engine = "";
    return prepare_job({.job = std::move(job),
                        .purpose = Purpose::kCheck,
                        .id = "submitted",
                        .options = std::move(options),
                        .stated_output = output_},
                       found_);
  }

  void apply_overrides(Job& job) const {
    job.directory = directory_.value_or(home_);
    if (name_) {
      job.name = *name_;
      job.where.record("name", {{}, "name"});
    }
    job.queue = queue_.value_or(job.queue);
    job.priority = priority_.value_or(job.priority);
    for (const auto& [key, value] : labels_) job.labels[key] = value;
    if (drops_gpus_) drop_gpus(job);
  }

  void check_target(Job& job) {
    const auto of_queue = queue_targets_.find(job.queue.empty() ? kDefaultQueue : job.queue);
    if (capabilities_of(job.target.type).uses_this_machine && of_queue != queue_targets_.end())
      job.target.type = of_queue->second;
    if (target_ && target_ != job.target.type) job.target = {*target_};
    const Node* option = job.target.options.find("namespace");
    std::string stated = job.cluster.find("namespace") != nullptr ? job.cluster_namespace() : "";
    if (option != nullptr) stated = option->text;
    if (stated.empty() && capabilities_of(job.target.type).has_namespaces &&
        !caller_.namespaces.empty())
      job.target.options.at("namespace") = Node::string(caller_.namespaces.front());
    const Strings& allowed = caller_.namespaces;
    if (!allowed.empty() && !stated.empty() && std::ranges::count(allowed, stated) == 0) {
      throw HttpError(403, format("{} may not use namespace {}, only {}", caller_.user,
                                  quote(stated), join(allowed, ", ")));
    }
  }

  // A secret's value comes with the request, and never from the server's files or environment.
  void take_secrets(const Env& env, const Job& job) {
    for (const EnvVar& variable : env) {
      const std::string& where = variable.value;
      if (variable.source == EnvSource::kFromFile && files_.contains(where)) {
        context_.secret_files[where] = files_.at(where);
      } else if (variable.source == EnvSource::kFromFile) {
        found_.error(variable.place, "the server reads none of its own files",
                     "send its content under `files`");
      } else if (variable.source == EnvSource::kFromEnv && !environment_.contains(where)) {
        found_.error(variable.place, quote(where) + " is not set", "send it under `environment`");
      } else if (variable.source == EnvSource::kSecret &&
                 !capabilities_of(job.target.type).keeps_secrets &&
                 !environment_.contains(variable.name) &&
                 !object_data(job, "Secret", where.substr(0, where.find('/')))) {
        found_.error(variable.place, quote(where) + " is not in this file",
                     format("send {} under `environment` to stand in for it", variable.name));
      }
    }
  }

  JobRecord record_for(const Gang& gang) const {
    const Job& job = gang.job;
    JobRecord record = record_of(gang);
    record.file = file_;
    record.workdir_from = workdir_from_;
    if (!has_secret_params(job)) record.carry_on = carry_on_;
    record.queue = job.queue.empty() ? kDefaultQueue : job.queue;
    record.priority = job.priority;
    record.owner = caller_.user;
    record.uid = account_.uid;
    record.gid = account_.gid;
    return record;
  }

  const Caller& caller_;
  Account account_;
  // Plugins start there, and an account for a service often has none.
  std::string home_ = is_directory(account_.home) ? account_.home : "/";
  const Snapshots& snapshots_;
  const QueueTargets& queue_targets_;
  Instant give_up_ = now() + kMostReadingTime;
  HeavyTurn turn_;
  KeepGang keep_ = KeepGang::kNo;

  Strings specs_;
  Input input_;
  LoadOptions options_;
  Params set_;
  Sweep sweep_;
  std::map<std::string, std::string> files_;
  FileTree::Contents imports_;
  std::map<std::string, std::string> environment_;
  std::map<std::string, std::string> labels_;
  std::optional<std::string> name_;
  std::optional<std::string> queue_;
  std::optional<std::string> output_;
  std::optional<std::string> directory_;
  std::optional<int> priority_;
  std::optional<std::string> target_;
  std::string file_;
  std::string workdir_from_;
  std::string carry_on_;
  bool drops_gpus_ = false;

  Diagnostics diagnostics_;
  Diagnostics found_;  // About the job at hand.
  SubmissionContext context_;
  Submission submission_;
  size_t bytes_ = 0;
};

}  // namespace

Submission read_submission(const Node& request, const Caller& caller, const Snapshots& snapshots,
                           const QueueTargets& targets, KeepGang keep) {
  return Intake(caller, snapshots, targets).read(request, keep);
}

}  // namespace covey
