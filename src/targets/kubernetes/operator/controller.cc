#include "targets/kubernetes/operator/controller.h"

#include <algorithm>

#include "base/format.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/queue_controller.h"
#include "targets/kubernetes/operator/reconciler.h"
#include "targets/kubernetes/operator/requests.h"
#include "targets/kubernetes/operator/workflow_controller.h"

namespace covey {
namespace {

constexpr int kStepsAtOnce = 8;

void trim_pod(Json& pod) {
  for (const char* list : {"initContainers", "containers"}) {
    if (!value_at(pod, {"spec", list}).is_array()) continue;
    for (Json& container : pod["spec"][list]) {
      for (const char* key : {"env", "command", "args", "volumeMounts"}) container.erase(key);
    }
  }
}

// A CRD that serves both versions of MPIJob shows every object as the one that is asked for. Only
// the record of who wrote the launcher tells which the user meant.
void restore_written_version(const Strings& served, Json& job) {
  for (const Json& entry : value_at(job, {"metadata", "managedFields"})) {
    const std::string version = text_in(entry, {"apiVersion"});
    const Json& launcher =
        value_at(entry, {"fieldsV1", "f:spec", "f:mpiReplicaSpecs", "f:Launcher"});
    if (launcher.contains("f:template") && std::ranges::count(served, version) > 0) {
      job["apiVersion"] = version;
      return;
    }
  }
}

}  // namespace

struct Controller::Entry {
  explicit Entry(EventLoop& loop) : timer(loop) {}

  std::optional<Reconciler> reconciler;  // Absent while the job is unknown, or gone.
  PodTable pods;
  Countdown timer;
  bool has_turn_coming = false;  // Also while its step is carried out, since a turn follows that.
};

Controller::Controller(EventLoop& loop, Mailbox::Sender post, SharedCluster cluster,
                       const OperatorSettings& settings, std::vector<ServedKind> kinds,
                       OperatorLog log)
    : loop_(loop),
      post_(std::move(post)),
      cluster_(std::move(cluster)),
      settings_(settings),
      kinds_(std::move(kinds)),
      log_(std::move(log)),
      requests_(cluster_, post_, kStepsAtOnce) {
  const auto watch_all = [this](const std::string& collection, ObjectWatch::Handlers handlers) {
    watch(collection, "", std::move(handlers));
  };
  const auto poke_job = [this](const std::string& id) { poke(id); };
  if (settings.pods.has_queues) {
    queues_ = std::make_unique<QueueController>(loop, requests_, settings,
                                                QueueController::Links{watch_all, poke_job, log_});
  }
  if (!settings.workflow_kinds.empty()) {
    workflows_ = std::make_unique<WorkflowController>(
        loop, requests_, settings, WorkflowController::Links{watch_all, poke_job, log_});
  }
  for (const std::string& name : settings.namespaces.empty() ? Strings{""} : settings.namespaces) {
    if (queues_) queues_->expect("jobs in " + name);
    watch_pods(name);
    if (!settings.has_commands) continue;
    watch(
        collection_path(kVolcanoBus, "commands", name), "",
        {.on_change = [this](Json& command, bool is_gone) { hear_of_command(command, is_gone); }});
  }
}

Controller::~Controller() = default;

void Controller::stop() {
  is_stopped_ = true;
  if (workflows_) workflows_->stop();
}

bool Controller::is_busy() const {
  return steps_in_flight_ > 0 || (workflows_ && workflows_->is_busy());
}

void Controller::watch(const std::string& collection, std::string query,
                       ObjectWatch::Handlers handlers) {
  handlers.on_trouble = [this, collection](const std::string& problem) {
    log_(problem.empty() ? format("watching {} again", collection)
                         : format("cannot watch {}: {}", collection, problem));
  };
  watches_.push_back(std::make_unique<ObjectWatch>(cluster_, post_, collection, std::move(query),
                                                   std::move(handlers)));
}

void Controller::watch_pods(const std::string& in_namespace) {
  // No job is looked at before its pods are known, or they would all seem to be lost.
  const auto on_listed = [this, in_namespace, is_first = std::make_shared<bool>(true)] {
    if (std::exchange(*is_first, false)) watch_jobs(in_namespace);
    for (const auto& [id, entry] : jobs_) {
      if (entry->pods.forget_unconfirmed()) poke(id);
    }
  };
  watch(collection_path("v1", "pods", in_namespace), by_label(kOwnerLabel),
        {.on_change = [this](Json& pod, bool is_gone) { hear_of_pod(pod, is_gone); },
         .on_listed = on_listed,
         .trim = trim_pod});
}

void Controller::watch_jobs(const std::string& in_namespace) {
  for (const auto& [kind, versions] : kinds_) {
    ObjectWatch::Handlers handlers{.on_change = [this, known = kind](Json& job, bool is_gone) {
      hear_of_job(*known, job, is_gone);
    }};
    if (kind->family == Family::kVolcano) {
      handlers.on_listed = [this, in_namespace] {
        if (queues_) queues_->note_heard("jobs in " + in_namespace);
        if (workflows_) workflows_->note_jobs_listed(in_namespace);
      };
    }
    if (versions.size() > 1)
      handlers.trim = [served = versions](Json& job) { restore_written_version(served, job); };
    watch(collection_path(versions.front(), kind->plural, in_namespace), "", std::move(handlers));
  }
}

Controller::Entry& Controller::entry_for(const std::string& id) {
  std::unique_ptr<Entry>& entry = jobs_[id];
  if (!entry) entry = std::make_unique<Entry>(loop_);
  return *entry;
}

void Controller::hear_of_pod(const Json& pod, bool is_gone) {
  const std::string uid = uid_in(pod);
  if (auto facts = facts_of_pod(pod, now())) {
    // With the namespace, so that a label cannot pass a pod off as that of another tenant's job.
    const std::string job = text_in(pod, {"metadata", "namespace"}) + "/" +
                            text_in(pod, {"metadata", "labels", kOwnerLabel});
    const auto& [owner, key] = pods_.try_emplace(uid, job, facts->key).first->second;
    facts->key = key;
    entry_for(owner).pods.note(std::move(*facts));
  }
  const auto known = pods_.find(uid);
  if (known == pods_.end()) return;
  const auto [owner, key] = known->second;
  if (is_gone) {
    entry_for(owner).pods.note_gone(key, uid, now());
    pods_.erase(known);
  }
  poke(owner);
}

void Controller::hear_of_job(const JobKind& kind, const Json& object, bool is_gone) {
  const std::string id = text_in(object, {"metadata", "namespace"}) + "/" + uid_in(object);
  Entry& entry = entry_for(id);
  const bool is_volcano = kind.family == Family::kVolcano;
  if (is_volcano) commands_.note_job(object, is_gone ? "" : id);
  if (is_volcano && workflows_) workflows_->hear_of_job(id, object, is_gone);
  if (is_gone) {
    if (entry.reconciler && queues_) {
      // Its pods hold their share until they have gone too.
      const QueueRequest& last = entry.reconciler->queue_request();
      queues_->ask(id, {.queue = last.queue, .held = last.held, .phase = last.phase});
    }
    entry.reconciler.reset();
    turns_.note(id, false);
  } else {
    if (!entry.reconciler && is_volcano && queues_) queues_->expect(id);
    if (!entry.reconciler) entry.reconciler.emplace(head_of(kind, object), settings_);
    entry.reconciler->update(object);
  }
  poke(id);
}

void Controller::hear_of_command(const Json& command, bool is_gone) {
  const std::string path = path_of_command(command);
  const std::string target = text_in(command, {"target", "name"});
  if (is_gone) {
    commands_.forget(path);
  } else if (text_in(command, {"target", "kind"}) == "Queue") {
    if (queues_) queues_->obey(target, text_in(command, {"action"}), path);
  } else if (text_in(command, {"target", "kind"}) == "Job") {
    const std::string id = commands_.add(command);
    if (!id.empty()) {
      poke(id);
      return;
    }
    // The job's own watch may be behind. If there is no job, the Command must not wait for one.
    const std::string jobs = collection_path("batch.volcano.sh/v1alpha1", "jobs",
                                             text_in(command, {"metadata", "namespace"}));
    requests_.add([path, job = jobs + "/" + url_encode(target)](KubeApi& api) {
      if (api.find(job).is_null()) api.remove(path);
    });
  }
}

// A turn takes time in the job's size, so a large job lets news gather first.
void Controller::poke(const std::string& id) {
  Entry& entry = *jobs_.at(id);
  if (std::exchange(entry.has_turn_coming, true)) return;
  entry.timer.set(std::chrono::microseconds(50) * entry.pods.all().size(), [this, id] {
    waiting_.push_back(id);
    give_turns();
  });
}

// A step is only made when it can be sent, so that it is neither stale nor kept waiting in memory.
void Controller::give_turns() {
  while (!is_stopped_ && steps_in_flight_ < kStepsAtOnce && !waiting_.empty()) {
    const std::string id = std::move(waiting_.front());
    waiting_.pop_front();
    take_turn(id);
  }
}

void Controller::take_turn(const std::string& id) {
  Entry& entry = *jobs_.at(id);
  entry.has_turn_coming = false;
  if (!entry.reconciler) {
    entry.pods.forget_gone();
    entry.pods.forget_unconfirmed();
    const auto is_finished = [](const auto& pod) { return pod.second.is_finished(); };
    if (queues_ && std::ranges::all_of(entry.pods.all(), is_finished)) queues_->ask(id, {});
    if (entry.pods.all().empty()) loop_.post([this, id] { drop_if_unused(id); });
    return;
  }
  std::optional<Step> step;
  Reconciler& reconciler = *entry.reconciler;
  const bool is_volcano = reconciler.head().family == Family::kVolcano;
  const bool has_queue = is_volcano && queues_;
  if (is_volcano) reconciler.take_command(commands_.first_for(reconciler.head()));
  if (has_queue) {
    queues_->note_heard(id);
    reconciler.take_grant(queues_->grant_of(id));
  }
  reconciler.keep(workflows_ && workflows_->needs(id));
  traffic_.may_create = turns_.is_turn_of(id);
  try {
    step = reconciler.next(entry.pods, traffic_, now());
  } catch (const std::exception& error) {
    log_(format("{}: internal fault: {}; please report it", reconciler.head().title(),
                error.what()));
    return;
  }
  if (is_volcano) turns_.note(id, reconciler.wants_to_create_gang());
  if (has_queue) queues_->ask(id, reconciler.queue_request());
  if (step) {
    send(id, std::move(*step));
  } else if (const auto at = reconciler.wake_at()) {
    entry.timer.set(*at - now(), [this, id] { poke(id); });
  }
}

void Controller::drop_if_unused(const std::string& id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  const Entry& entry = *found->second;
  if (!entry.reconciler && !entry.has_turn_coming && entry.pods.all().empty()) jobs_.erase(found);
}

void Controller::send(const std::string& id, Step step) {
  Entry& entry = *jobs_.at(id);
  entry.has_turn_coming = true;
  ++steps_in_flight_;
  const auto round = std::make_shared<std::pair<Step, StepResult>>(std::move(step), StepResult());
  requests_.add([round, head = entry.reconciler->head()](
                    KubeApi& api) { round->second = carry_out(api, head, round->first); },
                [this, round, id](const RequestPool::Result& fault) {
                  if (!fault.problem.empty()) round->second.problem = fault.problem;
                  finish(id, round->first, round->second);
                });
}

void Controller::finish(const std::string& id, const Step& step, const StepResult& result) {
  Entry& entry = *jobs_.at(id);
  if (entry.reconciler) {
    const std::string title = entry.reconciler->head().title();
    if (result.has_other_controller)
      log_(title + " has another controller's pods; leaving it alone");
    // The API server's reasons for a refusal can quote the job's values, so only the job gets them.
    if (!result.problem.empty() && !result.is_refusal) log_(title + ": " + result.problem);
    for (const ClusterEvent& event : step.events) log_(title + ": " + event.reason);
    entry.reconciler->finish(step, result, entry.pods, now());
  }
  if (result.has_removed_command) commands_.forget(step.command_to_remove);
  --steps_in_flight_;
  entry.has_turn_coming = false;
  poke(id);
  give_turns();
}

}  // namespace covey
