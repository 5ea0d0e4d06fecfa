#pragma once

// Volcano's Queues as the cluster has them: their capabilities, parents and states.

#include <map>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "targets/kubernetes/operator/quantities.h"

namespace covey {

inline constexpr const char* kRootQueue = "root";
inline constexpr const char* kDefaultQueue = "default";
inline constexpr const char* kClosedByParent = "volcano.sh/closed-by-parent";

struct QueueFacts {
  std::string version;
  std::string parent;     // Empty only for the root.
  Quantities capability;  // A resource that it does not name has no limit.
  std::string state;
  bool is_closed_by_parent = false;

  bool is_closed() const { return state == "Closed" || state == "Closing"; }
};

class QueueTree {
 public:
  void note(const Json& queue, bool is_gone);

  const std::map<std::string, QueueFacts>& all() const { return queues_; }
  const QueueFacts* find(const std::string& name) const;
  // The queue and its ancestors, as far as they exist.
  std::vector<std::string> lineage_of(const std::string& name) const;
  bool has_closed_ancestor(const std::string& name) const;

  // Why no new job may start in it, or nothing.
  std::string refusal_of(const std::string& name) const;

  // The next merge patch that brings the queue's state in line with its parent's and with its jobs.
  // It has either `metadata` or `status`, and is null if nothing is due.
  Json change_of_state(const std::string& name, bool has_jobs) const;

 private:
  std::map<std::string, QueueFacts> queues_;
};

}  // namespace covey
