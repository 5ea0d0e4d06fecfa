#include "targets/kubernetes/operator/queue_controller.h"

#include "base/format.h"
#include "base/json.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/kinds.h"

namespace covey {
namespace {

std::string queue_collection() { return collection_path(kVolcanoScheduling, "queues", ""); }

Json status_of_usage(const QueueTable::Usage& usage, const QueueTable::Usage& before,
                     bool tells_allocated) {
  Json status = Json::object();
  for (const GroupPhase phase :
       {GroupPhase::kPending, GroupPhase::kInqueue, GroupPhase::kRunning, GroupPhase::kUnknown}) {
    status[lower(name_of(phase))] = usage.jobs.contains(phase) ? usage.jobs.at(phase) : 0;
  }
  if (!tells_allocated) return status;
  Quantities held = usage.held;
  for (const auto& [resource, amount] : before.held) held.try_emplace(resource, 0);
  for (const char* resource : {"cpu", "memory"}) held.try_emplace(resource, 0);
  status["allocated"] = quantities_to_json(held);
  return status;
}

}  // namespace

QueueController::QueueController(EventLoop& loop, RequestPool& requests,
                                 const OperatorSettings& settings, Links links)
    : requests_(requests),
      settings_(settings),
      links_(std::move(links)),
      unheard_{"queues", "priorities"},
      review_(loop),
      retry_(loop) {
  const auto on_queue = [this](const Json& queue, bool is_gone) {
    tree_.note(queue, is_gone);
    if (is_gone) writings_.erase(name_in(queue));
    review_soon();
  };
  const auto on_queues = [this] {
    create_usual_queues();
    note_heard("queues");
  };
  const auto on_priority = [this](const Json& priority, bool is_gone) {
    priorities_[name_in(priority)] = is_gone ? 0 : static_cast<int>(number_in(priority, {"value"}));
  };
  links_.watch(queue_collection(), {.on_change = on_queue, .on_listed = on_queues});
  links_.watch(collection_path("scheduling.k8s.io/v1", "priorityclasses", ""),
               {.on_change = on_priority, .on_listed = [this] { note_heard("priorities"); }});
}

void QueueController::note_heard(const std::string& name) {
  if (unheard_.erase(name) > 0) review_soon();
}

void QueueController::ask(const std::string& job, const QueueRequest& request) {
  if (table_.ask(job, request)) review_soon();
  note_heard(job);
}

// A review takes time in the number of jobs, so with many of them news may gather first.
void QueueController::review_soon() {
  if (std::exchange(is_review_due_, true)) return;
  review_.set(std::chrono::microseconds(100) * table_.size(), [this] { review(); });
}

void QueueController::review() {
  is_review_due_ = false;
  if (!unheard_.empty()) return;
  if (settings_.pods.waits_in_queues()) {
    for (const std::string& job : table_.decide(tree_, priorities_, now())) links_.on_grant(job);
  }
  std::map<std::string, QueueTable::Usage> usage = table_.usage();
  for (const auto& [name, queue] : tree_.all()) {
    // With only some namespaces, it leaves the queues that they do not use to other controllers.
    Writing& writing = writings_[name];
    writing.is_ours = writing.is_ours || settings_.namespaces.empty() || usage.contains(name);
    if (writing.is_ours || queue.state.empty()) write(name, usage[name]);
  }
}

void QueueController::create_usual_queues() {
  for (const char* name : {kRootQueue, kDefaultQueue}) {
    if (tree_.find(name) != nullptr) continue;
    Json queue{{"apiVersion", kVolcanoScheduling},
               {"kind", "Queue"},
               {"metadata", {{"name", name}}},
               {"spec", {{"weight", 1}}}};
    requests_.add(
        [queue = std::move(queue)](KubeApi& api) { api.create(queue_collection(), queue); },
        [this, name](const RequestPool::Result& result) {
          if (!result.problem.empty() && result.status != 409)
            links_.log(format("cannot create the queue {}: {}", name, result.problem));
        });
  }
}

// Counts are written when ours change, and not when the object's differ, so that two controllers
// cannot take turns for ever.
void QueueController::write(const std::string& queue, const QueueTable::Usage& usage) {
  Writing& writing = writings_[queue];
  const std::string& version = tree_.find(queue)->version;
  if (writing.is_busy) return;
  Json patch;
  if (writing.changed_version != version) patch = tree_.change_of_state(queue, !usage.jobs.empty());
  if (!patch.is_null()) {
    writing.changed_version = version;
  } else if (writing.is_ours && writing.usage != usage) {
    patch["status"] = status_of_usage(usage, writing.usage.value_or(QueueTable::Usage()),
                                      settings_.pods.waits_in_queues());
    writing.usage = usage;
  } else {
    return;
  }
  const bool is_status = patch.contains("status");
  // A change of state rests on what was seen, so it must not land on anything newer.
  if (!is_status || patch["status"].contains("state"))
    patch["metadata"]["resourceVersion"] = version;
  writing.is_busy = true;
  const std::string path = format("{}/{}{}", queue_collection(), queue, is_status ? "/status" : "");
  requests_.add([path, patch](KubeApi& api) { api.patch(path, patch); },
                [this, queue](const RequestPool::Result& result) {
                  const auto found = writings_.find(queue);
                  if (found == writings_.end()) return;
                  found->second.is_busy = false;
                  if (result.problem.empty() || result.status == 404 || result.status == 409) {
                    review_soon();
                    return;
                  }
                  links_.log(format("Queue {}: {}", queue, result.problem));
                  found->second = {.is_ours = found->second.is_ours, .is_busy = true};
                  retry_.set(std::chrono::seconds(10), [this] {
                    for (auto& [name, other] : writings_) other.is_busy = false;
                    review_soon();
                  });
                });
}

void QueueController::obey(const std::string& queue, const std::string& action,
                           const std::string& path) {
  const bool opens = action == "OpenQueue";
  const bool is_possible =
      opens ? !tree_.has_closed_ancestor(queue) : action == "CloseQueue" && queue != kRootQueue;
  if (tree_.find(queue) != nullptr) writings_[queue].is_ours = true;
  const std::string target = format("{}/{}", queue_collection(), url_encode(queue));
  requests_.add(
      [=](KubeApi& api) {
        // Deleting it first makes sure that only one controller acts on it.
        if (!api.remove(path) || !is_possible) return;
        api.patch(target, {{"metadata", {{"annotations", {{kClosedByParent, "false"}}}}}});
        api.patch(target + "/status", {{"status", {{"state", opens ? "Open" : "Closing"}}}});
      },
      [=, this](const RequestPool::Result& result) {
        const std::string problem = is_possible ? result.problem
                                    : opens     ? "its parent is closed"
                                                : "that cannot be done";
        links_.log(format("Queue {}: {}{}{}", queue, action, problem.empty() ? "" : ": ", problem));
      });
}

}  // namespace covey
