#include "targets/kubernetes/operator/queue_tree.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {

void QueueTree::note(const Json& queue, bool is_gone) {
  const std::string name = name_in(queue);
  if (is_gone) {
    queues_.erase(name);
    return;
  }
  const std::string parent = text_in(queue, {"spec", "parent"});
  queues_[name] = {.version = text_in(queue, {"metadata", "resourceVersion"}),
                   .parent = name == kRootQueue ? ""
                             : parent.empty()   ? kRootQueue
                                                : parent,
                   .capability = read_quantities(value_at(queue, {"spec", "capability"})),
                   .state = text_in(queue, {"status", "state"}),
                   .is_closed_by_parent =
                       text_in(queue, {"metadata", "annotations", kClosedByParent}) == "true"};
}

const QueueFacts* QueueTree::find(const std::string& name) const {
  const auto found = queues_.find(name);
  return found == queues_.end() ? nullptr : &found->second;
}

std::vector<std::string> QueueTree::lineage_of(const std::string& name) const {
  std::vector<std::string> lineage;
  // Nothing keeps the parents from forming a ring.
  for (std::string next = name; find(next) != nullptr && std::ranges::count(lineage, next) == 0;
       next = find(next)->parent) {
    lineage.push_back(next);
  }
  return lineage;
}

bool QueueTree::has_closed_ancestor(const std::string& name) const {
  return std::ranges::any_of(lineage_of(name), [&](const std::string& other) {
    return other != name && find(other)->is_closed() && !find(other)->is_closed_by_parent;
  });
}

std::string QueueTree::refusal_of(const std::string& name) const {
  const QueueFacts* queue = find(name);
  if (queue == nullptr)
    return name == kDefaultQueue ? "" : format("its queue {} does not exist", name);
  const bool is_closed = queue->is_closed() || has_closed_ancestor(name);
  return is_closed ? format("its queue {} is closed", name) : "";
}

Json QueueTree::change_of_state(const std::string& name, bool has_jobs) const {
  const QueueFacts& queue = queues_.at(name);
  const auto mark = [](const char* value) {
    return Json{{"metadata", {{"annotations", {{kClosedByParent, value}}}}}};
  };
  // The mark is set before the queue closes and cleared after it opens, so it is never lost.
  bool is_closed = queue.is_closed();
  if (has_closed_ancestor(name)) {
    if (!is_closed && !queue.is_closed_by_parent) return mark("true");
    is_closed = true;
  } else if (queue.is_closed_by_parent) {
    if (!is_closed) return mark("false");
    is_closed = false;
  }
  const char* state = !is_closed                            ? "Open"
                      : has_jobs && queue.state != "Closed" ? "Closing"
                                                            : "Closed";
  return queue.state == state ? Json() : Json{{"status", {{"state", state}}}};
}

}  // namespace covey
