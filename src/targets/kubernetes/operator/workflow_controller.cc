#include "targets/kubernetes/operator/workflow_controller.h"

#include <algorithm>

#include "base/backoff.h"
#include "base/format.h"
#include "job/formats/patch.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/cron_job_step.h"
#include "targets/kubernetes/operator/job_flow_step.h"
#include "targets/kubernetes/operator/requests.h"
#include "targets/kubernetes/operator/status.h"

namespace covey {
namespace {

// Fewer than the pool has threads, so that many schedules at once do not hold up running jobs.
constexpr int kWorkflowStepsAtOnce = 4;
// A watch that lists again never shows a job that came and went meanwhile.
constexpr std::chrono::minutes kLongestWatchLag(1);
// Timers do not follow a clock that is set.
constexpr std::chrono::minutes kLongestWorkflowSleep(5);

std::string owner_key(std::string_view kind, std::string_view in_namespace, std::string_view name) {
  return format("{}/{}/{}", kind, in_namespace, name);
}

Strings owner_keys_of(const Json& job, const std::vector<const WorkflowKind*>& kinds) {
  const std::string in_namespace = text_in(job, {"metadata", "namespace"});
  const std::string pattern = text_in(job, {"metadata", "annotations", kMadeByTemplate});
  Strings keys;
  for (const WorkflowKind* kind : kinds) {
    if (kind == &kJobTemplateKind && pattern.starts_with(in_namespace + "."))
      keys.push_back(owner_key(kind->kind, in_namespace, pattern.substr(in_namespace.size() + 1)));
    for (const Json& owner : value_at(job, {"metadata", "ownerReferences"})) {
      if (text_in(owner, {"kind"}) == kind->kind &&
          text_in(owner, {"apiVersion"}) == kind->api_version)
        keys.push_back(owner_key(kind->kind, in_namespace, text_in(owner, {"name"})));
    }
  }
  return keys;
}

// Leaves those that are not in `told`, which then has all of them.
void keep_untold(std::vector<ClusterEvent>& events, std::set<std::string>& told) {
  const std::set<std::string> before = std::exchange(told, {});
  for (const ClusterEvent& event : events) told.insert(event.message);
  std::erase_if(events, [&](const ClusterEvent& event) { return before.contains(event.message); });
}

}  // namespace

struct WorkflowController::Owner {
  explicit Owner(Clock& clock) : timer(clock) {}

  const WorkflowKind* kind = nullptr;
  Json object;                 // Null while it is unknown, or gone.
  std::set<std::string> jobs;  // Their ids.
  Countdown timer;
  bool is_waiting = false;
  bool is_busy = false;
  bool has_news = false;  // Since its step was sent.

  // What the watches have yet to show of its last step. Nothing is planned until they have.
  std::string outdated_version;
  std::set<std::string> unseen_jobs;
  Instant unseen_until;

  Backoff pauses{std::chrono::seconds(1), std::chrono::seconds(30)};
  Instant retry_at;
  std::set<std::string> told_notices;
  std::set<std::string> told_refusals;

  std::string version() const { return text_in(object, {"metadata", "resourceVersion"}); }
  std::string in_namespace() const { return text_in(object, {"metadata", "namespace"}); }
};

struct WorkflowController::Round {
  const WorkflowKind* kind = nullptr;
  Json owner;
  WorkflowStep step;
  Strings ended;  // The ids of the jobs whose end the step records.
  std::set<std::string> told_refusals;
  WorkflowStepResult result;
};

WorkflowController::WorkflowController(Clock& clock, RequestPool& requests,
                                       const OperatorSettings& settings, Links links)
    : clock_(clock),
      requests_(requests),
      settings_(settings),
      links_(std::move(links)),
      turns_(clock) {
  for (const std::string& name : settings.namespaces.empty() ? Strings{""} : settings.namespaces) {
    unlisted_.insert(name + "/jobs");
    for (const WorkflowKind* kind : settings.workflow_kinds) {
      unlisted_.insert(format("{}/{}", name, kind->plural));
      links_.watch(
          collection_path(kind->api_version, kind->plural, name),
          {.on_change = [this, kind](Json& object,
                                     bool is_gone) { hear_of_owner(*kind, object, is_gone); },
           .on_listed = [this, kind, name] { note_listed(name, kind->plural); }});
    }
  }
}

WorkflowController::~WorkflowController() = default;

void WorkflowController::note_jobs_listed(const std::string& in_namespace) {
  note_listed(in_namespace, "jobs");
}

void WorkflowController::note_listed(const std::string& in_namespace, std::string_view plural) {
  if (unlisted_.erase(format("{}/{}", in_namespace, plural)) == 0) return;
  for (const auto& [key, owner] : owners_) poke(key);
}

bool WorkflowController::needs(const std::string& job) const {
  const auto member = members_.find(job);
  return member != members_.end() && member->second.is_needed;
}

WorkflowController::Owner& WorkflowController::owner_for(const std::string& key) {
  std::unique_ptr<Owner>& owner = owners_[key];
  if (!owner) owner = std::make_unique<Owner>(clock_);
  return *owner;
}

void WorkflowController::hear_of_job(const std::string& id, const Json& object, bool is_gone) {
  Member member{.owners = is_gone ? Strings() : owner_keys_of(object, settings_.workflow_kinds)};
  Strings concerned = member.owners;
  if (auto old = members_.extract(id))
    concerned.insert(concerned.end(), old.mapped().owners.begin(), old.mapped().owners.end());
  for (const std::string& key : concerned) {
    Owner& owner = owner_for(key);
    owner.jobs.erase(id);
    owner.unseen_jobs.erase(name_in(object));
    poke(key);
  }
  if (member.owners.empty()) return;
  for (const std::string& key : member.owners) owner_for(key).jobs.insert(id);
  member.job = member_job_of(object);
  member.is_needed = std::ranges::any_of(member.owners, [](const std::string& key) {
    return !key.starts_with(kJobTemplateKind.kind);
  });
  members_.emplace(id, std::move(member));
}

void WorkflowController::hear_of_owner(const WorkflowKind& kind, const Json& object, bool is_gone) {
  const std::string in_namespace = text_in(object, {"metadata", "namespace"});
  const std::string key = owner_key(kind.kind, in_namespace, name_in(object));
  Owner& owner = owner_for(key);
  const bool is_edited = number_in(owner.object, {"metadata", "generation"}) !=
                         number_in(object, {"metadata", "generation"});
  const bool is_ending = is_gone || !text_in(object, {"metadata", "deletionTimestamp"}).empty();
  owner.kind = &kind;
  owner.object = is_ending ? Json() : object;
  if (is_edited) owner.retry_at = {};
  if (is_ending) owner.told_notices = owner.told_refusals = {};
  poke(key);
  if (&kind != &kJobTemplateKind || !is_edited) return;
  const std::string flows = owner_key(kJobFlowKind.kind, in_namespace, "");
  for (auto flow = owners_.lower_bound(flows);
       flow != owners_.end() && flow->first.starts_with(flows); ++flow) {
    flow->second->retry_at = {};
    poke(flow->first);
  }
}

void WorkflowController::poke(const std::string& key) {
  Owner& owner = *owners_.at(key);
  owner.has_news = true;
  if (owner.is_busy || std::exchange(owner.is_waiting, true)) return;
  waiting_.push_back(key);
  // A turn takes time in the number of jobs, so news may gather first.
  if (waiting_.size() == 1)
    turns_.set(std::chrono::microseconds(500) * owner.jobs.size(), [this] { give_turns(); });
}

void WorkflowController::give_turns() {
  while (!is_stopped_ && steps_in_flight_ < kWorkflowStepsAtOnce && !waiting_.empty()) {
    const std::string key = std::move(waiting_.front());
    waiting_.pop_front();
    try {
      take_turn(key);
    } catch (const std::exception& error) {
      links_.log(format("{}: internal fault: {}; please report it", key, error.what()));
    }
  }
}

void WorkflowController::take_turn(const std::string& key) {
  Owner& owner = *owners_.at(key);
  owner.is_waiting = owner.has_news = false;
  // Before the lists, every job would seem to be missing.
  const std::string watched = settings_.namespaces.empty() ? "/" : split(key, '/').at(1) + "/";
  const auto unlisted = unlisted_.lower_bound(watched);
  if (unlisted != unlisted_.end() && unlisted->starts_with(watched)) return;
  if (owner.object.is_null()) {
    if (!key.starts_with(kJobTemplateKind.kind)) release({owner.jobs.begin(), owner.jobs.end()});
    if (owner.jobs.empty()) owners_.erase(key);
    return;
  }
  const bool is_behind = !owner.unseen_jobs.empty() || owner.outdated_version == owner.version();
  if (is_behind && clock_.now() < owner.unseen_until) return wake(key, owner.unseen_until);
  owner.unseen_jobs.clear();

  const auto round = std::make_shared<Round>();
  WorkflowStep& step = round->step = plan(owner, round->ended);
  keep_untold(step.notices, owner.told_notices);
  if (!step.status.is_null() &&
      merge_patch_between(value_at(owner.object, {"status"}), step.status).empty())
    step.status = nullptr;
  std::erase_if(step.remove, std::mem_fn(&MemberJob::is_being_deleted));
  if (clock_.now() < owner.retry_at) {
    step.remove.clear();
    step.create.clear();
    step.wake_at = owner.retry_at;
  }
  if (!step.status.is_null() || !step.remove.empty() || !step.create.empty() ||
      !step.notices.empty())
    return send(key, round);
  release(round->ended);
  wake(key, step.wake_at);
}

WorkflowStep WorkflowController::plan(const Owner& owner, Strings& ended) const {
  const bool is_template = owner.kind == &kJobTemplateKind;
  const std::string uid = uid_in(owner.object);
  std::vector<MemberJob> jobs;
  for (const std::string& id : owner.jobs) {
    const MemberJob& job = members_.at(id).job;
    // The others are left from an earlier owner of the same name.
    if (is_template || job.owner_uid == uid) jobs.push_back(job);
    if (!is_template && job.has_ended()) ended.push_back(id);
  }
  std::ranges::sort(jobs, {}, &MemberJob::name);
  if (is_template) return plan_job_template(jobs);
  if (owner.kind == &kCronJobKind) return plan_cron_job(owner.object, jobs, clock_.now());
  const auto find_template = [&](const std::string& name) -> const Json* {
    const auto found = owners_.find(owner_key(kJobTemplateKind.kind, owner.in_namespace(), name));
    return found == owners_.end() || found->second->object.is_null() ? nullptr
                                                                     : &found->second->object;
  };
  return plan_job_flow(owner.object, jobs, find_template, clock_.now());
}

void WorkflowController::send(const std::string& key, const std::shared_ptr<Round>& round) {
  Owner& owner = *owners_.at(key);
  owner.is_busy = true;
  ++steps_in_flight_;
  // Now, since the watch may be quicker than the answer.
  for (const MemberJob& job : round->step.remove) owner.unseen_jobs.insert(job.name);
  for (const Json& job : round->step.create) owner.unseen_jobs.insert(name_in(job));
  round->kind = owner.kind;
  round->owner = owner.object;
  round->told_refusals = owner.told_refusals;
  requests_.add(
      [round](KubeApi& api) {
        WorkflowStepResult& result = round->result =
            carry_out(api, *round->kind, round->owner, round->step);
        std::vector<ClusterEvent> refusals = result.refusals;
        if (!refusals.empty()) keep_untold(refusals, round->told_refusals);
        for (const auto* more : {&round->step.notices, &refusals})
          result.events.insert(result.events.end(), more->begin(), more->end());
        Json about = reference_to_owner(round->owner);
        about["namespace"] = text_in(round->owner, {"metadata", "namespace"});
        try {
          for (const ClusterEvent& event : result.events) post_event(api, event, about);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): events are not worth a retry.
        }
      },
      [this, key, round](const RequestPool::Result& fault) { finish(key, *round, fault.problem); });
}

void WorkflowController::finish(const std::string& key, const Round& round,
                                const std::string& problem) {
  Owner& owner = *owners_.at(key);
  const WorkflowStepResult& result = round.result;
  const std::string title =
      format("{} {}/{}", round.kind->kind, text_in(round.owner, {"metadata", "namespace"}),
             name_in(round.owner));
  // The API server's reasons for a refusal can quote a job's values, so only the owner gets them.
  for (const ClusterEvent& event : result.events) links_.log(title + ": " + event.reason);
  if (!problem.empty()) links_.log(title + ": " + problem);

  const std::set<std::string> touched(result.touched.begin(), result.touched.end());
  std::erase_if(owner.unseen_jobs,
                [&](const std::string& name) { return !touched.contains(name); });
  owner.outdated_version =
      result.is_outdated ? text_in(round.owner, {"metadata", "resourceVersion"}) : "";
  owner.unseen_until = clock_.now() + kLongestWatchLag;
  owner.told_refusals = round.told_refusals;
  if (result.has_recorded) release(round.ended);

  std::optional<Instant> wake_at = round.step.wake_at;
  if (!problem.empty() || !result.refusals.empty()) {
    wake_at = owner.retry_at = clock_.now() + owner.pauses.next();
  } else if (!touched.empty()) {
    owner.pauses.reset();
  }
  const bool is_behind = result.is_outdated || !owner.unseen_jobs.empty();
  wake(key, is_behind ? wake_at.value_or(owner.unseen_until) : wake_at);
  owner.is_busy = false;
  --steps_in_flight_;
  if (owner.has_news && problem.empty()) poke(key);
  give_turns();
}

void WorkflowController::release(const Strings& jobs) {
  for (const std::string& id : jobs) {
    const auto member = members_.find(id);
    if (member != members_.end() && std::exchange(member->second.is_needed, false))
      links_.on_release(id);
  }
}

void WorkflowController::wake(const std::string& key, std::optional<Instant> at) {
  if (!at) return;
  owners_.at(key)->timer.set(std::min<Duration>(*at - clock_.now(), kLongestWorkflowSleep),
                             [this, key] { poke(key); });
}

}  // namespace covey
