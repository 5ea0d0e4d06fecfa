#pragma once

// Watches Volcano's JobFlows, JobTemplates and CronJobs, and creates and deletes their jobs. Those
// then run like any other job.

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "base/clock.h"
#include "targets/kubernetes/api/request_pool.h"
#include "targets/kubernetes/api/watch.h"
#include "targets/kubernetes/operator/settings.h"
#include "targets/kubernetes/operator/workflow_step.h"

namespace covey {

class WorkflowController {
 public:
  struct Links {
    std::function<void(const std::string& collection, ObjectWatch::Handlers handlers)> watch;
    std::function<void(const std::string& job)> on_release;  // `needs` may have become false.
    std::function<void(const std::string& line)> log;
  };
  WorkflowController(Clock& clock, RequestPool& requests, const OperatorSettings& settings,
                     Links links);
  WorkflowController(const WorkflowController&) = delete;
  WorkflowController& operator=(const WorkflowController&) = delete;
  ~WorkflowController();

  // From the watch of Volcano's jobs. `id` is the caller's name for the job.
  void hear_of_job(const std::string& id, const Json& object, bool is_gone);
  void note_jobs_listed(const std::string& in_namespace);

  // True until the job's owner has recorded its end. It must not be deleted before that.
  bool needs(const std::string& job) const;

  void stop() { is_stopped_ = true; }
  bool is_busy() const { return steps_in_flight_ > 0; }

 private:
  struct Owner;
  struct Round;
  struct Member {
    MemberJob job;
    Strings owners;  // Their keys: its JobFlow or CronJob, and its JobTemplate.
    bool is_needed = true;
  };

  void hear_of_owner(const WorkflowKind& kind, const Json& object, bool is_gone);
  void note_listed(const std::string& in_namespace, std::string_view plural);
  Owner& owner_for(const std::string& key);
  void poke(const std::string& key);
  void give_turns();
  void take_turn(const std::string& key);
  WorkflowStep plan(const Owner& owner, Strings& ended) const;
  void send(const std::string& key, const std::shared_ptr<Round>& round);
  void finish(const std::string& key, const Round& round, const std::string& problem);
  void release(const Strings& jobs);
  void wake(const std::string& key, std::optional<Instant> at);

  Clock& clock_;
  RequestPool& requests_;
  const OperatorSettings& settings_;
  Links links_;
  std::map<std::string, std::unique_ptr<Owner>> owners_;  // By key: KIND/NAMESPACE/NAME.
  std::unordered_map<std::string, Member> members_;       // By id.
  std::set<std::string> unlisted_;                        // NAMESPACE/PLURAL.
  std::deque<std::string> waiting_;                       // For a turn.
  Countdown turns_;
  int steps_in_flight_ = 0;
  bool is_stopped_ = false;
};

}  // namespace covey
