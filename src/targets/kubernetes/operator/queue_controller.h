#pragma once

// Watches Volcano's Queues, gives jobs their shares of them, and writes their status.

#include <functional>
#include <set>
#include <string>

#include "base/clock.h"
#include "targets/kubernetes/api/request_pool.h"
#include "targets/kubernetes/api/watch.h"
#include "targets/kubernetes/operator/queue_table.h"
#include "targets/kubernetes/operator/settings.h"

namespace covey {

class QueueController {
 public:
  struct Links {
    std::function<void(const std::string& collection, ObjectWatch::Handlers handlers)> watch;
    std::function<void(const std::string& job)> on_grant;
    std::function<void(const std::string& line)> log;
  };
  QueueController(EventLoop& loop, RequestPool& requests, const OperatorSettings& settings,
                  Links links);

  // Nothing is granted from this until the same name is given to `ask` or `note_heard`, since a job
  // that has yet to speak may hold a share already.
  void expect(const std::string& name) { unheard_.insert(name); }
  void note_heard(const std::string& name);

  void ask(const std::string& job, const QueueRequest& request);
  const QueueGrant& grant_of(const std::string& job) const { return table_.grant_of(job); }

  // OpenQueue or CloseQueue. The Command at `path` is deleted afterwards.
  void obey(const std::string& queue, const std::string& action, const std::string& path);

 private:
  // What this operator has done to one queue's object.
  struct Writing {
    std::optional<QueueTable::Usage> usage;
    std::string changed_version;
    bool is_ours = false;
    bool is_busy = false;
  };

  void review_soon();
  void review();
  void create_usual_queues();
  void write(const std::string& queue, const QueueTable::Usage& usage);

  RequestPool& requests_;
  const OperatorSettings& settings_;
  Links links_;
  QueueTree tree_;
  Priorities priorities_;
  QueueTable table_;
  std::set<std::string> unheard_;
  std::map<std::string, Writing> writings_;
  Countdown review_;
  Countdown retry_;
  bool is_review_due_ = false;
};

}  // namespace covey
