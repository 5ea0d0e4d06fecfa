#pragma once

// Decides what one job needs next. It does no I/O and reads no clock.

#include <memory>
#include <optional>

#include "targets/kubernetes/operator/blueprint.h"
#include "targets/kubernetes/operator/pod_gang.h"
#include "targets/kubernetes/operator/progress.h"
#include "targets/kubernetes/operator/start_gate.h"
#include "targets/kubernetes/operator/step.h"

namespace covey {

class Reconciler {
 public:
  Reconciler(JobHead head, const OperatorSettings& settings);

  const JobHead& head() const { return head_; }

  // The job's object, each time that the watch reports it.
  void update(const Json& object);

  // The oldest Command for it. That stays until a step has removed it.
  void take_command(std::optional<JobCommand> command) { command_ = std::move(command); }

  // As of the last `next`.
  const QueueRequest& queue_request() const { return request_; }
  bool wants_to_create_gang() const { return wants_to_create_gang_; }

  void take_grant(const QueueGrant& grant);

  // A job that is kept outlasts its time to live.
  void keep(bool is_kept) { is_kept_ = is_kept; }

  // Each step has to be answered by `finish` before the next is asked for.
  std::optional<Step> next(PodTable& pods, GangTraffic& traffic, Instant now);
  void finish(const Step& step, const StepResult& result, PodTable& pods, Instant now);

  // When to call `next` though nothing has happened.
  std::optional<Instant> wake_at() const { return wake_at_; }

 private:
  enum class Tenure : uint8_t { kUnknown, kOthers, kOurs };

  bool has_ended() const;
  bool is_aborted() const;
  bool waits_in_queue() const;
  bool wants_to_run() const;
  bool awaits_trial() const;
  std::optional<Step> look_around();
  void read(Instant now);
  void fail_as_invalid(Step& step, Instant now);
  void run(PodTable& pods, GangTraffic& traffic, Step& step, Instant now);
  void advance(PodTable& pods, Instant now);
  void watch_for_split(const PodTable& pods, Instant now);
  void plan_examinations(const PodTable& pods, Step& step) const;
  void plan_pods(const PodTable& pods, bool may_create_gang, Step& step, Instant now);
  void plan_objects(const PodTable& pods, const GangPlacement& placement, Step& step,
                    bool is_urgent, Instant now);
  void plan_cleaning(const PodTable& pods, Step& step) const;
  void note_standing(const PodTable& pods, const GangPlacement& placement, Progress& progress,
                     Instant now);
  void record(const Progress& progress, std::string state, Step& step, Instant now);
  void clean_up(const PodTable& pods, Step& step, Instant now);
  void note_outcome(const Step& step, const StepResult& result, Instant now);
  void tell(ClusterEvent event);
  void tell_all(std::vector<ClusterEvent> events);
  bool is_due(Instant at, Instant now);

  JobHead head_;
  const OperatorSettings& settings_;
  Tenure tenure_ = Tenure::kUnknown;
  std::optional<int64_t> generation_;
  RunPolicy policy_;
  bool is_ignored_ = false;
  bool is_kept_ = false;
  std::string unread_;  // The object, until a blueprint is made of it.
  std::string runtime_;
  std::string runtime_path_;
  std::string problem_;  // Why there is no blueprint of this generation.
  std::unique_ptr<Blueprint> blueprint_;
  std::optional<PodGang> gang_;
  StartGate gate_;
  bool wants_to_create_gang_ = false;
  std::optional<JobCommand> command_;
  QueueRequest request_;
  QueueGrant grant_;
  std::string obstacle_;  // The last that was in the way of its gang.
  std::optional<Instant> split_since_;

  // What the cluster has, as far as we know.
  std::string state_;
  bool has_seen_state_ = false;
  bool has_saved_runtime_ = false;
  Json status_;
  bool has_objects_ = false;
  bool has_tried_pods_ = false;
  bool may_have_group_ = true;
  std::string mpi_config_;  // Its hash.
  Json group_status_;
  bool has_deleted_job_ = false;

  // What the step on its way writes.
  std::string next_mpi_config_;
  int opening_ = 0;

  std::vector<ClusterEvent> untold_;
  std::string last_problem_;
  Duration retry_pause_{};
  Instant retry_at_;         // For all requests.
  Instant retry_create_at_;  // For creating, which a quota may refuse while all else works.
  Instant report_at_;
  std::optional<Instant> wake_at_;
};

}  // namespace covey
