#pragma once

// Shares the queues' capabilities among jobs. Covey's scheduler decides whose turn it is, and
// Kubernetes where the pods go. It does no I/O and reads no clock.

#include <map>
#include <string>
#include <vector>

#include "targets/kubernetes/operator/queue_request.h"
#include "targets/kubernetes/operator/queue_tree.h"

namespace covey {

// The values of PriorityClasses, by name.
using Priorities = std::map<std::string, int>;

class QueueTable {
 public:
  // False if it is the job's last request again. What the job no longer needs is freed at once.
  bool ask(const std::string& job, const QueueRequest& request);
  const QueueGrant& grant_of(const std::string& job) const;

  // Returns the jobs whose grants have changed.
  std::vector<std::string> decide(const QueueTree& tree, const Priorities& priorities, Instant now);

  struct Usage {
    std::map<GroupPhase, int> jobs;
    Quantities held;

    bool operator==(const Usage&) const = default;
  };
  // Of each queue that has jobs.
  std::map<std::string, Usage> usage() const;
  size_t size() const { return entries_.size(); }

  struct Entry {
    QueueRequest request;
    QueueGrant grant;
    int64_t arrival = 0;
  };

 private:
  std::map<std::string, Entry> entries_;
  int64_t arrivals_ = 0;
};

}  // namespace covey
