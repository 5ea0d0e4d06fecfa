#include "server/queue/intake.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "job/formats/covey_writer.h"
#include "job/formats/encoding.h"
#include "job/formats/jsonnet/jsonnet.h"
#include "job/formats/load.h"
#include "job/formats/patch.h"
#include "job/formats/pipeline.h"
#include "job/formats/sweep.h"
#include "job/spec/limits.h"
#include "job/spec/objects.h"
#include "job/spec/search_space.h"
#include "job/spec/validate.h"
#include "server/queue/heavy_turn.h"
#include "server/queue/queue.h"
#include "server/queue/request_fields.h"
#include "server/queue/submit_request.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/driver.h"
#include "targets/host/host_job.h"
#include "targets/order.h"
#include "targets/registry.h"

namespace covey {
namespace {

constexpr size_t kMostSubmissionBytes = size_t{256} << 20U;
constexpr Duration kMostReadingTime = std::chrono::minutes(2);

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
    read_request(request, true);
    refuse_if_invalid(diagnostics_);
    for (std::string& spec : asked_.specs) {
      asked_.input.bytes = std::move(spec);
      Diagnostics reported_later;
      const auto source = decode_source(asked_.input.name, asked_.input.bytes, reported_later);
      if (source && is_jsonnet(*source)) turn_.take();
      read_spec();
      refuse_if_invalid(diagnostics_);
    }
    if (has_git_code_ && (submission_.is_sweep || submission_.is_workflow())) {
      const SameCode shared{.commits = random_hex(8)};
      for (Applicant& job : submission_.jobs) job.record.same_code = shared;
    }
    return finish();
  }

  Submission read(const Node& request, const LatePart& part, const Params& point,
                  const Params& known) && {
    output_folder_ = part.output_folder;
    read_request(request, false);
    take_late(parse_document(part.document), point, known, part.patch);
    throw_if_errors(diagnostics_);
    return finish();
  }

 private:
  void read_request(const Node& request, bool needs_spec) {
    asked_.read(Field(request, "", diagnostics_), caller_, account_, snapshots_, needs_spec);
    for (const Input& runtime : asked_.options.runtimes) turn_.take_for(runtime.bytes.size());
    submission_.is_sweep = asked_.has_several_specs;
    submission_.parallel = asked_.sweep.parallel;
    submission_.after = asked_.after;
    submission_.seed = asked_.seed;
  }

  Submission finish() {
    submission_.context = dump(asked_.context);
    submission_.snapshot = asked_.context.snapshot;
    submission_.warnings = diagnostics_.sorted();
    submission_.owner = caller_.user;
    return std::move(submission_);
  }

  void read_spec() {
    const auto read = [this](const Params& set) { return load(set); };
    std::optional<Job> job = read_with_sweep(read, asked_.set, asked_.sweep);
    if (!job) return;
    if (submission_.jobs.empty()) {
      submission_.name = asked_.name.value_or(job->name);
      submission_.schedule = job->schedule;
      submission_.after.insert(submission_.after.end(), job->after.begin(), job->after.end());
    }
    const bool is_plain_grid = job->sweep && job->sweep->is_plain_grid();
    if (asked_.specs.size() > 1 && (!job->steps.empty() || (job->sweep && !is_plain_grid)))
      found_.error(job->where(""), "a pipeline or a search has to come alone, as `spec`");
    if (submission_.schedule && !submission_.after.empty())
      found_.error(job->where("schedule"), "does not go with `after`");
    if (job->sweep && !is_plain_grid) divide_output_if_shared(*job);
    if (!job->steps.empty()) {
      take_steps(std::move(*job));
    } else if (!job->sweep) {
      take(std::move(*job), patch_at(0));
    } else if (job->sweep->method == SearchMethod::kGrid) {
      read_grid_jobs(read, asked_.set, *job->sweep,
                     [this](Job one) { return take(std::move(one), patch_at(0)); });
      submission_.is_sweep = true;
      submission_.parallel = job->sweep->parallel;
      if (!is_plain_grid) submission_.search = job->sweep;
    } else {
      submission_.search = job->sweep;
      const Node document = sweep_document(*job, asked_.set);
      if (!take(std::move(*job), patch_at(0))) return;
      submission_.trials = late_part(document, patch_at(0));
      try_corners(document, *submission_.search, {}, patch_at(0));
    }
  }

  void take_steps(Job pipeline) {
    if (asked_.output)
      found_.error({{}, "output"}, "is for one job", "give each step its own `output`");
    if (asked_.name) pipeline.name = *std::exchange(asked_.name, std::nullopt);
    diagnostics_.absorb(found_);
    if (found_.has_errors()) return;
    submission_.params = pipeline.params;
    read_steps(pipeline,
               [&](const PipelineStep& step, Job job, const Params& known, Diagnostics& found) {
                 found_ = std::move(found);
                 const std::string patch = patch_at(submission_.steps.size());
                 StepDraft draft{step.name, step.after, job.sweep};
                 // Or steps, and two runs of the file, would overwrite each other's files.
                 const bool shares_output =
                     written_output(pipeline) != nullptr && step.document.find("output") == nullptr;
                 output_folder_ = shares_output ? format("/{}/{}", step.name, kIdToCome) : "";
                 if (job.sweep) divide_output_if_shared(job);
                 if (!take(std::move(job), patch)) return false;
                 diagnostics_.absorb(found_);
                 if (draft.sweep || !known.empty()) {
                   const Node document = step_document(pipeline, step);
                   draft.part = late_part(document, patch);
                   if (draft.sweep) try_corners(document, *draft.sweep, known, patch);
                 }
                 submission_.steps.push_back(std::move(draft));
                 return !diagnostics_.has_errors();
               });
    // Other users see them, and one may be the password in a git URL.
    if (submission_.has_secret_spec) submission_.params.clear();
  }

  static const Node* written_output(const Job& job) {
    const Node* written = job.document ? job.document->find("output") : nullptr;
    return written != nullptr && !written->is_null() ? written : nullptr;
  }

  // Any method but a grid may come to one point twice.
  static bool tells_trials_apart(const std::string& output, const Job& job) {
    const Sweep& sweep = job.sweep.value();
    const Strings named = params_named_in(output);
    const auto is_named = [&](const SweepParam& param) {
      return std::ranges::count(named, param.name) > 0;
    };
    if (sweep.method != SearchMethod::kGrid || !std::ranges::all_of(sweep.params, is_named))
      return false;
    // Side by side, 1 and 11 read as 11 and 1 do.
    std::set<std::string> seen;
    for (int64_t number = 0; number < trial_count(sweep); ++number) {
      Params point = point_of(sweep, number);
      point.insert(point.end(), job.params.begin(), job.params.end());
      Node text = Node::string(output);
      Diagnostics reported_later;
      ParamExpander(point, reported_later).expand_text(text, "output");
      if (!seen.insert(text.text).second) return false;
    }
    return true;
  }

  // Or the best trial's checkpoint would be that of whichever wrote last.
  void divide_output_if_shared(const Job& job) {
    const Node* written = written_output(job);
    const bool is_shared =
        asked_.output || (written != nullptr && !tells_trials_apart(flow_text(*written), job));
    if (is_shared && output_folder_.empty()) output_folder_ = format("/{}", kIdToCome);
    if (asked_.workdir_from.empty()) return;
    diagnostics_.error({{}, "--output"},
                       "the trials would overwrite each other's files in that job's output",
                       "pass --after with that job, and they start with its working files");
  }

  std::string patch_at(size_t index) const {
    return index < asked_.patches.size() ? asked_.patches[index] : "";
  }

  // For the job that was taken last.
  LatePart late_part(const Node& document, const std::string& patch) const {
    return {flow_text(document), patch, last_target_.uses_this_machine && !asked_.context.container,
            last_target_.shares_files && !asked_.context.container, output_folder_};
  }

  bool take_late(Node document, const Params& point, const Params& known,
                 const std::string& patch) {
    found_ = {};
    return take(read_covey(std::move(document), point, found_, known), patch);
  }

  // So that a value which cannot work is found now, and not hours into the search.
  void try_corners(const Node& document, const Sweep& sweep, const Params& known,
                   const std::string& patch) {
    for (const Params& point : corners_of(sweep)) {
      if (!take_late(document, point, known, patch)) return;
      submission_.jobs.pop_back();
    }
  }

  std::optional<Job> load(const Params& set) {
    if (now() > give_up_)
      throw HttpError(
          413, "reading the sweep ran past the limit of 2 minutes; send its jobs as `specs`");
    turn_.take_for(asked_.input.bytes.size());
    asked_.options.set = set;
    found_ = {};
    std::optional<Job> job = load_job(asked_.input, asked_.options, found_);
    if (!job) diagnostics_.absorb(found_);
    return job;
  }

  // False once there is an error.
  bool take(Job job, const std::string& patch) {
    job.sweep.reset();
    job.schedule.reset();
    job.after.clear();
    if (!found_.has_errors()) apply_patch(job, patch, found_);
    apply_overrides(job);
    check_target(job);
    take_secrets(job.env, job);
    for (const Role& role : job.roles) {
      take_secrets(role.env, job);
      for (const Companion& companion : role.setup.companions) take_secrets(companion.env, job);
    }
    has_git_code_ = has_git_code_ || job.code;
    JobDocuments documents{.spec = stored_form_of(job)};
    if (!job.objects.empty() || job.code) documents.secret_spec = dump(write_covey(job));
    if (!documents.secret_spec.empty() && documents.secret_spec != documents.spec)
      submission_.has_secret_spec = true;
    const std::unique_ptr<PreparedJob> prepared = check_for_target(std::move(job));
    // The jobs of a sweep would all say the same.
    if (submission_.jobs.empty() || found_.has_errors()) diagnostics_.absorb(found_);
    if (found_.has_errors()) return false;
    const Gang& gang = prepared->gang();
    last_target_ = driver_named(gang.job.target.type).capabilities_for(gang.job);
    turn_.take_for(documents.spec.size());
    bytes_ += documents.spec.size() + documents.secret_spec.size();
    if (bytes_ > kMostSubmissionBytes || std::ssize(submission_.jobs) == kMaxSweepJobs) {
      throw HttpError(413, "the sweep is past the limit of 100,000 jobs or 256 MiB of specs");
    }
    if (keep_ == KeepGang::kYes && submission_.jobs.empty()) submission_.first_gang = gang;
    submission_.jobs.push_back({record_for(gang), demand_of(gang.job), std::move(documents)});
    submission_.jobs.back().record.output = prepared->output() + output_folder_;
    return true;
  }

  std::unique_ptr<PreparedJob> check_for_target(Job job) {
    RunOptions options{.volumes = asked_.context.volumes,
                       .entry_point = asked_.context.entry_point,
                       .queued = true};
    if (asked_.context.container) options.engine = "";
    return prepare_job({.job = std::move(job),
                        .purpose = Purpose::kCheck,
                        .id = "submitted",
                        .options = std::move(options),
                        .stated_output = asked_.output},
                       found_);
  }

  void apply_overrides(Job& job) const {
    job.directory = asked_.directory.value_or(home_);
    if (asked_.name) {
      job.name = *asked_.name;
      job.where.record("name", {{}, "name"});
    }
    job.queue = asked_.queue.value_or(job.queue);
    job.priority = asked_.priority.value_or(job.priority);
    for (const auto& [key, value] : asked_.labels) job.labels[key] = value;
    if (asked_.drops_gpus) drop_gpus(job);
  }

  void check_target(Job& job) {
    const auto of_queue = queue_targets_.find(job.queue.empty() ? kDefaultQueue : job.queue);
    if (capabilities_of(job.target.type).uses_this_machine && of_queue != queue_targets_.end())
      job.target.type = of_queue->second;
    if (asked_.target && asked_.target != job.target.type) job.target = {*asked_.target};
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
      if (variable.source == EnvSource::kFromFile && asked_.files.contains(where)) {
        asked_.context.secret_files[where] = asked_.files.at(where);
      } else if (variable.source == EnvSource::kFromFile) {
        found_.error(variable.place, "the server reads none of its own files",
                     "send its content under `files`");
      } else if (variable.source == EnvSource::kFromEnv && !asked_.environment.contains(where)) {
        found_.error(variable.place, quote(where) + " is not set",
                     "export it, or over the API send it under `environment`");
      } else if (variable.source == EnvSource::kSecret &&
                 !capabilities_of(job.target.type).keeps_secrets &&
                 !asked_.environment.contains(variable.name) &&
                 !object_data(job, "Secret", where.substr(0, where.find('/')))) {
        found_.error(variable.place, quote(where) + " is not in this file",
                     format("send {} under `environment` to stand in for it", variable.name));
      }
    }
  }

  JobRecord record_for(const Gang& gang) const {
    const Job& job = gang.job;
    JobRecord record = record_of(gang);
    record.file = asked_.file;
    record.workdir_from = asked_.workdir_from;
    record.in_place = asked_.context.runs_in_place && !job.code && last_target_.shares_files;
    if (!job.code) record.git = asked_.git;
    if (!has_secret_params(job)) record.carry_on = asked_.carry_on;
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

  SubmitRequest asked_;
  std::string output_folder_;
  bool has_git_code_ = false;
  Capabilities last_target_;

  Diagnostics diagnostics_;
  Diagnostics found_;  // About the job at hand.
  Submission submission_;
  size_t bytes_ = 0;
};

}  // namespace

Submission read_submission(const Node& request, const Caller& caller, const Snapshots& snapshots,
                           const QueueTargets& targets, KeepGang keep) {
  return Intake(caller, snapshots, targets).read(request, keep);
}

Submission read_late_part(const Node& request, const Caller& caller, const Snapshots& snapshots,
                          const QueueTargets& targets, const LatePart& part, const Params& point,
                          const Params& known) {
  return Intake(caller, snapshots, targets).read(request, part, point, known);
}

}  // namespace covey
