#include "targets/kubernetes/operator/reconciler.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/sha256.h"
#include "job/formats/patch.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/mpi_access.h"
#include "targets/kubernetes/operator/pods.h"
#include "targets/kubernetes/operator/queue_share.h"
#include "targets/kubernetes/operator/status.h"
#include "targets/kubernetes/operator/volcano_actions.h"
#include "targets/kubernetes/operator/volcano_status.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

// A large job gives way to the others after this many.
constexpr size_t kPodsInStep = 50;
constexpr size_t kMostUntold = 10;
constexpr size_t kLogsInStep = 8;

std::string runtime_path_of(const JobHead& head, const Json& object) {
  const std::string name = text_in(object, {"spec", "runtimeRef", "name"});
  if (head.family != Family::kTrainer || name.empty() || name.starts_with('.') ||
      !only_alphanumeric_or(name, "-."))
    return {};
  const bool is_local = text_in(object, {"spec", "runtimeRef", "kind"}) == "TrainingRuntime";
  return collection_path(head.api_version,
                         is_local ? "trainingruntimes" : "clustertrainingruntimes",
                         is_local ? head.in_namespace : "") +
         "/" + name;
}

bool has_run(const State& state) {
  return std::ranges::any_of(state.roles, [](const RoleState& role) {
    return std::ranges::count(role.replicas, Stage::kRunning, &ReplicaState::stage) > 0;
  });
}

bool is_empty(const Step& step) {
  return step.annotations.is_null() && step.remove.empty() && step.group_to_remove.empty() &&
         step.objects.empty() && step.create.empty() && step.status.is_null() &&
         step.events.empty() && !step.deletes_job && step.examine.empty() && step.trials.empty() &&
         step.group_status.is_null() && step.command_to_remove.empty();
}

}  // namespace

Reconciler::Reconciler(JobHead head, const OperatorSettings& settings)
    : head_(std::move(head)), settings_(settings) {}

void Reconciler::update(const Json& object) {
  policy_ = run_policy_of(head_.family, object);
  is_ignored_ = std::ranges::count(settings_.managers, policy_.managed_by) == 0 ||
                !text_in(object, {"metadata", "deletionTimestamp"}).empty();
  const Json& annotations = value_at(object, {"metadata", "annotations"});
  const std::string state = text_in(annotations, {kStateAnnotation});
  const bool is_claimed = is_claim_on(state, head_.uid);
  // From then on we know better than the watch, which lags behind our own writes.
  if (tenure_ != Tenure::kOurs) {
    status_ = value_at(object, {"status"});
    if (is_claimed) {
      tenure_ = Tenure::kOurs;
      state_ = state;
      runtime_ = text_in(annotations, {kRuntimeAnnotation});
      has_saved_runtime_ = true;
    }
  }
  // `kubectl replace` drops the annotations.
  if (std::exchange(has_seen_state_, is_claimed) && !is_claimed) {
    if (gang_) state_.clear();
    has_saved_runtime_ = false;
  }
  const int64_t generation = number_in(object, {"metadata", "generation"});
  if (std::exchange(generation_, generation) == generation) return;
  if (tenure_ == Tenure::kOthers) tenure_ = Tenure::kUnknown;
  retry_create_at_ = {};
  if (has_ended() && !is_aborted()) return;
  unread_ = dump(object);
  runtime_path_ = runtime_path_of(head_, object);
}

void Reconciler::take_grant(const QueueGrant& grant) {
  if (grant.is_partial && !grant_.is_partial) {
    tell({"QueueFull",
          format("the pods beyond minAvailable wait for room in queue {}", request_.queue), true});
  }
  grant_ = grant;
}

std::optional<Step> Reconciler::next(PodTable& pods, GangTraffic& traffic, Instant now) {
  wants_to_create_gang_ = false;
  wake_at_.reset();
  if (is_ignored_ || tenure_ == Tenure::kOthers || has_deleted_job_ || !is_due(retry_at_, now))
    return std::nullopt;
  if (tenure_ == Tenure::kUnknown) return look_around();
  Step step;
  if (has_ended()) {
    clean_up(pods, step, now);
  } else {
    if (!unread_.empty()) read(now);
    if (problem_.empty()) {
      run(pods, traffic, step, now);
    } else if (!gang_ && !decode_state(state_)) {
      fail_as_invalid(step, now);
    }
  }
  step.events.insert(step.events.begin(), untold_.begin(), untold_.end());
  untold_.clear();
  return is_empty(step) ? std::nullopt : std::optional(std::move(step));
}

bool Reconciler::has_ended() const {
  const bool is_resumed = is_aborted() && command_ && command_->action == "ResumeJob";
  return end_in_status(head_.family, status_) && !is_resumed;
}

bool Reconciler::is_aborted() const { return text_in(status_, {"state", "phase"}) == "Aborted"; }

bool Reconciler::waits_in_queue() const {
  return head_.family == Family::kVolcano && settings_.pods.waits_in_queues();
}

bool Reconciler::wants_to_run() const {
  return !gang_->lifecycle().state().verdict && !policy_.suspend && !blueprint_->is_empty;
}

// A queue counts what the pods will request, and admission may add to that.
bool Reconciler::awaits_trial() const {
  return waits_in_queue() && !has_tried_pods_ && is_parked(gang_->lifecycle().state().phase) &&
         wants_to_run();
}

std::optional<Step> Reconciler::look_around() {
  if (!has_ended()) return Step{.looks_around = true, .runtime_path = runtime_path_};
  if (!command_) return std::nullopt;
  return Step{.command_to_remove = command_->path};
}

void Reconciler::read(Instant now) {
  const std::optional<SavedState> saved = gang_ ? gang_->saved() : decode_state(state_);
  try {
    const Json object = Json::parse(std::exchange(unread_, {}));
    if (!policy_.problem.empty()) throw Error(policy_.problem);
    const Json runtime = runtime_.empty() ? Json() : Json::parse(runtime_);
    blueprint_ = read_blueprint(head_, object, runtime, settings_.pods);
    problem_.clear();
  } catch (const Error& error) {
    problem_ = error.what();
  } catch (const Json::exception& error) {
    problem_ = format("spec: a pod template has a value of the wrong type ({})", error.what());
  }
  if (!problem_.empty()) {
    // A slip in an edit should not cost a job that has been training for days.
    if (saved)
      tell({"InvalidEdit", "the job is left as it is until this is mended: " + problem_, true});
    return;
  }
  if (!saved) {
    for (const std::string& warning : blueprint_->warnings) tell({"SpecWarning", warning, true});
  }
  gang_.emplace(blueprint_->charter, head_.family == Family::kCovey, saved, now);
  has_objects_ = has_tried_pods_ = false;
}

void Reconciler::fail_as_invalid(Step& step, Instant now) {
  record({.stage = Progress::Status::kInvalid, .reason = problem_}, encode_claim(head_.uid), step,
         now);
}

void Reconciler::run(PodTable& pods, GangTraffic& traffic, Step& step, Instant now) {
  if (waits_in_queue()) learn_requests(pods, *blueprint_);
  advance(pods, now);
  const State& state = gang_->lifecycle().state();
  const GangPlacement placement = placement_of(*blueprint_, state, pods);
  const bool was_rolled_back = gate_.is_rolled_back();
  gate_.watch_placement(*blueprint_, state, placement, !last_problem_.empty(), traffic, now);
  if (gate_.is_rolled_back() && !was_rolled_back) {
    tell({"GangRolledBack",
          format("only {} found a node, so they make room and try again later",
                 counted(placement.placed, "pod")),
          true});
  }
  plan_examinations(pods, step);
  if (awaits_trial() && is_due(retry_create_at_, now)) step.trials = trial_pods(*blueprint_);
  plan_pods(pods, traffic.may_create, step, now);
  for (const auto deadline : {gang_->deadline(), gate_.deadline()}) {
    if (deadline) is_due(std::max(*deadline, now + 1ms), now);
  }

  std::set<PodKey> leaving;
  for (const Step::Removal& pod : step.remove) leaving.insert(pod.key);
  Progress progress = progress_of(*blueprint_, policy_, *gang_, pods, leaving);
  if (head_.family == Family::kVolcano) note_standing(pods, placement, progress, now);
  Step report;
  record(progress, encode_state(head_.uid, gang_->saved()), report, now);
  // Clients go on to the pods and their logs as soon as they read that the job has ended.
  const auto is_early = [](const auto& pod) {
    return pod.second.is_phase_early && !pod.second.is_leaving();
  };
  if (progress.has_ended() && std::ranges::any_of(pods.all(), is_early) &&
      end_in_status(head_.family, updated_status(head_, progress, status_, now))) {
    report.status = nullptr;
    report.events.clear();
  } else if (command_) {
    step.command_to_remove = command_->path;
  }
  if (blueprint_->writes_group_status && !state.verdict && !state.pause) {
    if (Json status = pod_group_status(progress); status != group_status_)
      report.group_status = std::move(status);
  }
  // Mere counts are written a few times a second at most, and less often for a large job.
  const bool is_urgent =
      !step.create.empty() || !step.remove.empty() || !report.events.empty() || command_;
  plan_objects(pods, placement, step, is_urgent, now);
  if (is_empty(report) || (!is_urgent && !is_due(report_at_, now))) return;
  report_at_ = now + 200ms + 1ms * pods.all().size();
  step.annotations = std::move(report.annotations);
  step.status = std::move(report.status);
  step.group_path = blueprint_->group_path;
  step.group_status = std::move(report.group_status);
  step.events = std::move(report.events);
}

void Reconciler::advance(PodTable& pods, Instant now) {
  if (head_.family == Family::kVolcano) {
    if (command_) tell_all(obey_command(*command_, status_, *gang_, now));
    watch_for_split(pods, now);
  }
  const bool has_room = !waits_in_queue() || (!grant_.allowance.empty() &&
                                              excess_of(request_.gang, grant_.allowance).empty());
  gang_->advance(pods,
                 policy_.suspend || blueprint_->is_empty ? Course::kSuspend
                 : has_room                              ? Course::kRun
                                                         : Course::kAwaitQueue,
                 now);
  if (gang_->has_seen_every_end()) pods.forget_gone();
  for (std::string& line : gang_->take_announcements())
    tell({"ReplicaEnded", std::move(line), true});
  const std::vector<FollowedRule> followed = gang_->take_followed();
  if (head_.family == Family::kVolcano) tell_all(note_policies(*blueprint_, followed, *gang_));
}

void Reconciler::watch_for_split(const PodTable& pods, Instant now) {
  const std::optional<SplitPolicy> policy = split_policy_of(*blueprint_);
  if (!policy) return;
  const State& state = gang_->lifecycle().state();
  const GangPlacement placement = placement_of(*blueprint_, state, pods);
  if (placement.started == 0 || placement.obstacle.empty() || state.pause || state.restart_at ||
      placement.placed >= blueprint_->min_available) {
    split_since_.reset();
    return;
  }
  split_since_ = split_since_.value_or(now);
  if (is_due(*split_since_ + policy->after, now)) tell_all(answer_split(*policy, *gang_, now));
}

// Where a Volcano job stands with its queue and with the scheduler.
void Reconciler::note_standing(const PodTable& pods, const GangPlacement& placement,
                               Progress& progress, Instant now) {
  const State& state = gang_->lifecycle().state();
  // It stays through a rollback, when there are no pods to tell of it.
  if (!placement.obstacle.empty()) obstacle_ = placement.obstacle;
  if (placement.has_enough || !wants_to_run()) obstacle_.clear();
  if (!last_problem_.empty() && !placement.has_enough && wants_to_run()) obstacle_ = last_problem_;
  progress.delay = !wants_to_run() ? "" : grant_.delay.empty() ? obstacle_ : grant_.delay;
  if (is_parked(state.phase) || (placement.started == 0 && !progress.delay.empty())) {
    progress.group_phase = GroupPhase::kPending;
  } else if (placement.has_enough) {
    progress.group_phase = GroupPhase::kRunning;
  } else {
    progress.group_phase = placement.started > 0 ? GroupPhase::kUnknown : GroupPhase::kInqueue;
  }
  // While it can do nothing with its share, others may have that.
  const bool is_held_up =
      awaits_trial() ||
      (placement.pods == 0 && (gate_.is_rolled_back() || !is_due(retry_create_at_, now)));
  request_ = queue_request_of(*blueprint_, state, pods, wants_to_run() && !is_held_up);
  if (wants_to_run()) request_.queue = blueprint_->queue;
  request_.phase = progress.group_phase;
}

void Reconciler::plan_examinations(const PodTable& pods, Step& step) const {
  for (const PodKey& key : gang_->undiagnosed()) {
    const PodFacts& pod = *pods.find(key);
    Failure failure = pod.failure ? *pod.failure : *pod.last_failure;
    if (failure.who.process.empty()) failure.who.rank = rank_of_pod(*blueprint_, key);
    const std::string container =
        failure.who.process.empty() ? pod.main_container : failure.who.process;
    step.examine.push_back({key, pod.name, pod.uid,
                            step.examine.size() < kLogsInStep ? container : "", pod.runs_over(),
                            failure});
  }
}

void Reconciler::plan_pods(const PodTable& pods, bool may_create_gang, Step& step, Instant now) {
  const State& state = gang_->lifecycle().state();
  // A Volcano job's last phase comes after its pods have gone.
  if (head_.family == Family::kVolcano && is_final(state.phase)) plan_cleaning(pods, step);
  PodMoves moves = gang_->moves(pods);
  if (gate_.is_rolled_back() && state.phase == Phase::kStarting && !state.verdict) {
    moves = {};
    for (const auto& [key, pod] : pods.all()) {
      if (!pod.is_leaving()) moves.remove.push_back({&pod, false});
    }
  }
  for (const auto& [pod, is_for_good] : moves.remove) {
    if (step.remove.size() == kPodsInStep) return;
    step.remove.push_back(
        {pod->key, pod->name, pod->uid, is_for_good && head_.conventions().has_service_per_pod});
  }
  if (moves.create.empty() || !is_due(retry_create_at_, now)) return;
  // The scheduler serves pods as they come, and the others must not take the gang's room.
  std::ranges::stable_partition(moves.create, [&](const ReplicaRun& run) {
    return run.index < blueprint_->roles[run.role].gang_members;
  });
  if (waits_in_queue())
    moves.create = runs_within(grant_.allowance, *blueprint_, state, pods, moves.create);
  wants_to_create_gang_ = !moves.create.empty() && gate_.holds_gang(*blueprint_, state);
  if (wants_to_create_gang_ && !may_create_gang) return;
  const int retries = std::max(state.retries_used, gang_->actions().restarts);
  for (const ReplicaRun& run : moves.create) {
    if (step.create.size() == kPodsInStep) return;
    Step::Creation& creation = step.create.emplace_back();
    creation.pod = make_pod(*blueprint_, run, retries);
    gate_.hold(*blueprint_, state, run.role, creation.pod);
    if (head_.conventions().has_service_per_pod)
      creation.service = make_service_for(*blueprint_, run, creation.pod);
  }
}

void Reconciler::plan_objects(const PodTable& pods, const GangPlacement& placement, Step& step,
                              bool is_urgent, Instant now) {
  const State& state = gang_->lifecycle().state();
  next_mpi_config_ = mpi_config_;
  opening_ = 0;
  const bool is_idle = state.pause && !state.pause->requeue && !blueprint_->is_empty;
  if (is_idle || state.verdict) {
    if (may_have_group_ && (state.phase == Phase::kSuspended || is_final(state.phase)))
      step.group_to_remove = blueprint_->group_path;
    return;
  }
  Json mpi_config = mpi_config_of(*blueprint_, pods);
  const std::string hash = mpi_config.is_null() ? "" : sha256_of(dump(mpi_config));
  const bool is_new = hash != mpi_config_;
  Json opening = gate_.opening(*blueprint_, state, pods, placement, !step.create.empty());
  if ((has_objects_ && !is_new && opening.is_null()) || !is_due(retry_create_at_, now)) return;
  if (!has_objects_) step.objects = blueprint_->objects;
  if (is_new && (is_urgent || !has_objects_ || is_due(report_at_, now))) {
    step.objects.push_back(std::move(mpi_config));
    next_mpi_config_ = hash;
  }
  if (opening.is_null()) return;
  step.objects.push_back(std::move(opening));
  opening_ = state.gang_attempt;
}

void Reconciler::record(const Progress& progress, std::string state, Step& step, Instant now) {
  if (state != state_) step.annotations[kStateAnnotation] = std::move(state);
  if (!has_saved_runtime_ && head_.family == Family::kTrainer)
    step.annotations[kRuntimeAnnotation] = runtime_.empty() ? Json() : Json(runtime_);
  const Json status = updated_status(head_, progress, status_, now);
  if (Json patch = merge_patch_between(status_, status); !patch.empty())
    step.status = std::move(patch);
  const Headline headline = headline_of(head_.family, status);
  if (headline.reason == headline_of(head_.family, status_).reason) return;
  const bool is_bad =
      progress.stage > Progress::Status::kSucceeded || headline.reason.ends_with("Restarting");
  step.events.push_back({headline.reason, headline.message, is_bad});
}

void Reconciler::clean_up(const PodTable& pods, Step& step, Instant now) {
  request_ = {};
  if (command_) step.command_to_remove = command_->path;
  plan_cleaning(pods, step);
  if (is_aborted()) return;  // It may yet be resumed.
  gang_.reset();
  blueprint_.reset();
  unread_ = runtime_ = state_ = {};
  if (!policy_.time_to_live || is_kept_) return;
  step.deletes_job = is_due(*end_in_status(head_.family, status_) + *policy_.time_to_live, now);
}

void Reconciler::plan_cleaning(const PodTable& pods, Step& step) const {
  for (const auto& [key, pod] : pods.all()) {
    // Upstream, this launcher is a batch Job's pod, which cleanPodPolicy does not reach.
    const bool is_launcher = head_.family == Family::kMpiSsh && key.first == "launcher";
    const CleanPods clean = is_launcher ? CleanPods::kRunning : policy_.clean;
    const bool goes =
        clean == CleanPods::kAll || (clean == CleanPods::kRunning && !pod.is_finished());
    if (goes && !pod.is_leaving() && step.remove.size() < kPodsInStep)
      step.remove.push_back({key, pod.name, pod.uid, head_.conventions().has_service_per_pod});
  }
}

void Reconciler::finish(const Step& step, const StepResult& result, PodTable& pods, Instant now) {
  if (result.has_looked && tenure_ == Tenure::kUnknown) {
    tenure_ = result.has_other_controller ? Tenure::kOthers : Tenure::kOurs;
    runtime_ = result.runtime.is_null() ? "" : dump(result.runtime);
  }
  for (size_t index = 0; const Step::Examination& pod : step.examine) {
    const bool is_read = index < result.diagnoses.size();
    pods.note_diagnosis(pod.key, pod.uid,
                        {pod.runs, is_read ? result.diagnoses[index++] : pod.failure, now});
  }
  if (!step.trials.empty() && result.requests.size() == blueprint_->roles.size()) {
    has_tried_pods_ = true;
    for (size_t role = 0; role < result.requests.size(); ++role)
      blueprint_->roles[role].requests = result.requests[role];
  }
  if (result.has_annotated) {
    state_ = step.annotations.value(kStateAnnotation, state_);
    has_saved_runtime_ = true;
  }
  for (size_t index = 0; index < result.removed; ++index)
    pods.note_deleted(step.remove[index].key, step.remove[index].uid, now);
  if (!has_objects_) group_status_ = nullptr;
  if (result.has_written_group && (has_objects_ || result.has_made_objects))
    group_status_ = step.group_status;
  if (result.has_removed_group) {
    may_have_group_ = has_objects_ = false;
    group_status_ = nullptr;
  }
  if (!step.objects.empty()) may_have_group_ = true;
  if (result.has_made_objects) {
    has_objects_ = true;
    mpi_config_ = next_mpi_config_;
    if (opening_ > 0) gate_.note_opened(opening_);
  }
  for (const PodFacts& pod : result.created) pods.note_created(pod);
  if (result.has_written_status) status_.merge_patch(step.status);
  has_deleted_job_ = step.deletes_job && result.problem.empty();
  note_outcome(step, result, now);
}

void Reconciler::note_outcome(const Step& step, const StepResult& result, Instant now) {
  const bool creates = !step.trials.empty() || !step.objects.empty() || !step.create.empty();
  if (result.problem.empty()) {
    if (!creates) return;
    retry_pause_ = {};
    last_problem_.clear();
    return;
  }
  const bool is_bad_edit =
      result.is_refusal && gang_ && generation_ > 1 && has_run(gang_->lifecycle().state());
  if (result.is_refusal && gang_ && !is_bad_edit) {
    gang_->refuse(result.problem, now);
    return;
  }
  retry_pause_ = std::clamp<Duration>(2 * retry_pause_, 250ms, 30s);
  const bool all_else_worked = creates && result.removed == step.remove.size() &&
                               result.has_annotated == !step.annotations.is_null() &&
                               result.has_written_status == !step.status.is_null();
  (all_else_worked ? retry_create_at_ : retry_at_) = now + retry_pause_;
  if (std::exchange(last_problem_, result.problem) != result.problem)
    tell({is_bad_edit       ? "InvalidEdit"
          : all_else_worked ? "FailedCreate"
                            : "FailedRequest",
          result.problem, true});
}

void Reconciler::tell(ClusterEvent event) {
  if (untold_.size() < kMostUntold) untold_.push_back(std::move(event));
}

void Reconciler::tell_all(std::vector<ClusterEvent> events) {
  for (ClusterEvent& event : events) tell(std::move(event));
}

// If not, it sees to being woken then.
bool Reconciler::is_due(Instant at, Instant now) {
  if (at <= now) return true;
  wake_at_ = std::min(at, wake_at_.value_or(at));
  return false;
}

}  // namespace covey
