// Submits a run at each time that a cron line names. Times that have passed unseen come to one run,
// for the last of them. Those that pass during a pause come to none.

#include "core/workflow/policy.h"
#include "job/spec/cron.h"

namespace covey {
namespace {

class SchedulePolicy final : public WorkflowPolicy {
 public:
  explicit SchedulePolicy(const SchedulePlan& plan)
      : schedule_(plan.schedule), cron_(schedule_.cron, schedule_.time_zone) {
    pass(plan.since);
  }

  void open(Workflow& /*workflow*/) override {}
  std::optional<Instant> deadline() const override { return next_; }
  std::optional<Instant> since() const override { return passed_; }
  void resumed(Instant now) override { pass(cron_.latest(passed_, now).value_or(passed_)); }

  void time_came(Workflow& workflow, Instant now) override {
    // However quickly it is noticed, a time has just passed.
    constexpr Duration kOnTime = std::chrono::seconds(1);
    const Instant due = cron_.latest(passed_, now).value();
    pass(due);
    if (schedule_.catch_up && now - due > std::max(*schedule_.catch_up, kOnTime)) return;
    if (schedule_.overlap == Overlap::kSkip && workflow.unended() > 0) return;
    for (const auto& [key, member] : workflow.members()) {
      if (schedule_.overlap == Overlap::kReplace)
        workflow.stop(key, {"replaced by the schedule's next run"});
    }
    last_ = std::chrono::floor<std::chrono::seconds>(due).time_since_epoch().count();
    workflow.add(last_, {});
    go_on(workflow);
  }

  void member_ended(Workflow& workflow, MemberKey /*key*/) override { go_on(workflow); }

  std::optional<WorkflowEnd> outcome(const Workflow& /*workflow*/) const override {
    return std::nullopt;
  }

 private:
  void pass(Instant time) {
    passed_ = time;
    next_ = cron_.next(time);
  }

  // A run that replaces another waits for its end, since both may write to the same place.
  void go_on(Workflow& workflow) const {
    if (schedule_.overlap != Overlap::kReplace || workflow.unended() == 1) workflow.submit(last_);
    std::vector<MemberKey> over;
    for (const auto& [key, member] : workflow.members()) {
      if (key != last_ && member.stage == WorkflowMember::Stage::kEnded) over.push_back(key);
    }
    for (const MemberKey key : over) workflow.forget(key);
  }

  Schedule schedule_;
  Cron cron_;
  Instant passed_;
  std::optional<Instant> next_;
  MemberKey last_ = 0;
};

}  // namespace

std::unique_ptr<WorkflowPolicy> make_policy(const SchedulePlan& plan) {
  return std::make_unique<SchedulePolicy>(plan);
}

}  // namespace covey
