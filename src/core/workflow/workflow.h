#pragma once

// The controller above jobs. A workflow has *members*, which are jobs or other workflows. It is
// told of their ends, their metrics and the time, and says which to submit and which to stop.
// Pipelines, searches and schedules differ only in their WorkflowPolicy.
//
// It does no I/O and reads no clock. The caller makes each event durable before it carries out the
// effects, so a replay of the events gives the same workflow, and outstanding() then has what may
// not have been done. An event that comes twice, or too late, changes nothing.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/lifecycle/failure.h"
#include "core/lifecycle/phase.h"
#include "job/spec/params.h"
#include "job/spec/workflow.h"

namespace covey {

// A step's index, a trial's number, or the second for which a run was scheduled.
using MemberKey = int64_t;

struct StepPlan {
  std::string name;
  std::string id;  // Its job or sweep is stored from the start, and held until it is submitted.
  std::vector<MemberKey> after;
  bool is_foreign = false;  // It is only waited for, and never submitted or stopped.
};
struct PipelinePlan {
  static constexpr const char* kType = "pipeline";
  std::vector<StepPlan> steps;  // Foreign ones without a name come first.
};
struct SearchPlan {
  static constexpr const char* kType = "sweep";
  Sweep sweep;    // With `trials`, `parallel` and `seed` filled in.
  Strings given;  // Trials that are stored from the start.
  bool are_held = false;
};
struct SchedulePlan {
  static constexpr const char* kType = "schedule";
  Schedule schedule;
  Instant since;
};
using WorkflowPlan = std::variant<PipelinePlan, SearchPlan, SchedulePlan>;

// It does nothing before this, unless it is cancelled.
struct WorkflowOpened {
  static constexpr const char* kType = "opened";
};
struct MemberSubmitted {
  static constexpr const char* kType = "submitted";
  MemberKey member = 0;
  std::string id;
  Params params;
};
struct MemberRefused {
  static constexpr const char* kType = "refused";
  MemberKey member = 0;
  std::string reason;
};
// The best value of the goal so far. Absent: the trial has diverged.
struct MemberReported {
  static constexpr const char* kType = "reported";
  MemberKey member = 0;
  int64_t step = 0;
  std::optional<double> value;
};
struct MemberEnded {
  static constexpr const char* kType = "ended";
  MemberKey member = 0;
  Phase phase = Phase::kSucceeded;
  std::optional<double> value;  // The goal's best, if it has reported one.
  bool has_diverged = false;
  Strings results;  // The jobs whose files it passes on.
};
struct TimeCame {
  static constexpr const char* kType = "time";
};
struct WorkflowPaused {
  static constexpr const char* kType = "paused";
  bool is_paused = true;
};
struct WorkflowCancelled {
  static constexpr const char* kType = "cancelled";
  std::string reason;
  Cause cause = Cause::kCancelled;
  bool kills = false;
};
using WorkflowEvent = std::variant<WorkflowOpened, MemberSubmitted, MemberRefused, MemberReported,
                                   MemberEnded, TimeCame, WorkflowPaused, WorkflowCancelled>;

struct SubmitMember {
  MemberKey member = 0;
};
struct StopMember {
  MemberKey member = 0;
  WorkflowCancelled how;
};
using WorkflowEffect = std::variant<SubmitMember, StopMember>;

struct WorkflowMember {
  enum class Stage : uint8_t { kWaiting, kWanted, kSubmitted, kEnded };

  Stage stage = Stage::kWaiting;
  std::string id;  // Empty until there is something by that name.
  bool is_foreign = false;
  Params params;
  std::optional<WorkflowCancelled> stop;
  Phase phase = Phase::kQueued;  // Once it has ended.
  std::optional<double> value;
  bool has_diverged = false;
  Strings results;
  std::string refusal;
};

struct WorkflowEnd {
  Phase phase = Phase::kSucceeded;
  std::string reason;
  Strings results;
  Cause cause = Cause::kNone;
  Instant at;
};

class WorkflowPolicy;

class Workflow {
 public:
  explicit Workflow(const WorkflowPlan& plan);
  Workflow(Workflow&&) noexcept;
  Workflow& operator=(Workflow&&) noexcept;
  ~Workflow();

  [[nodiscard]] std::vector<WorkflowEffect> apply(const WorkflowEvent& event, Instant now);
  // False for one that would change nothing, and so need not be journalled.
  bool heeds(const WorkflowEvent& event, Instant now) const;

  // The effects that no event has confirmed yet.
  std::vector<WorkflowEffect> outstanding() const;
  // When it next heeds TimeCame.
  std::optional<Instant> deadline() const;

  // Of a schedule: the time up to which it has been dealt with.
  std::optional<Instant> since() const;

  // A schedule forgets the runs that have ended, but for the last.
  const std::map<MemberKey, WorkflowMember>& members() const { return members_; }
  std::optional<Instant> opened() const { return opened_; }
  bool is_paused() const { return is_paused_; }
  const std::optional<WorkflowEnd>& end() const { return end_; }

  // For its policy.
  WorkflowMember& add(MemberKey key, WorkflowMember member);
  void submit(MemberKey key);
  void stop(MemberKey key, const WorkflowCancelled& how);
  void forget(MemberKey key) { members_.erase(key); }
  int64_t unended() const { return unended_; }

 private:
  void end_member(MemberKey key, Phase phase);
  void cancel(const WorkflowCancelled& how);

  std::unique_ptr<WorkflowPolicy> policy_;
  std::map<MemberKey, WorkflowMember> members_;
  int64_t unended_ = 0;
  std::optional<Instant> opened_;
  bool is_paused_ = false;
  std::optional<WorkflowCancelled> cancelled_;
  std::optional<WorkflowEnd> end_;
  std::vector<WorkflowEffect> effects_;
};

void to_json(Json& json, const WorkflowEnd& value);
void from_json(const Json& json, WorkflowEnd& value);
Json plan_to_json(const WorkflowPlan& plan);
WorkflowPlan plan_from_json(const Json& json);
Json workflow_event_to_json(const WorkflowEvent& event);
std::optional<WorkflowEvent> workflow_event_from_json(const Json& json);

}  // namespace covey
