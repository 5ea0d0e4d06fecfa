// A step is submitted once all that it waits for has succeeded, and skipped once any of that has
// not.

#include <algorithm>

#include "base/format.h"
#include "core/workflow/policy.h"

namespace covey {
namespace {

class PipelinePolicy final : public WorkflowPolicy {
 public:
  explicit PipelinePolicy(PipelinePlan plan) : plan_(std::move(plan)) {
    followers_.resize(plan_.steps.size());
    for (MemberKey key = 0; const StepPlan& step : plan_.steps) {
      for (const MemberKey earlier : step.after) followers_.at(index(earlier)).push_back(key);
      awaited_.push_back(step.after.size());
      ++key;
    }
  }

  void populate(Workflow& workflow) override {
    for (MemberKey key = 0; const StepPlan& step : plan_.steps) {
      workflow.add(key++, {step.is_foreign ? WorkflowMember::Stage::kSubmitted
                                           : WorkflowMember::Stage::kWaiting,
                           step.id, step.is_foreign});
    }
  }

  void open(Workflow& workflow) override {
    for (MemberKey key = 0; key < std::ssize(awaited_); ++key) {
      if (awaited_[index(key)] == 0) workflow.submit(key);
    }
  }

  void member_ended(Workflow& workflow, MemberKey key) override {
    const WorkflowMember& member = workflow.members().at(key);
    if (member.phase != Phase::kSucceeded) skip_followers(workflow, key);
    for (const MemberKey follower : followers_[index(key)]) {
      if (member.phase == Phase::kSucceeded && --awaited_[index(follower)] == 0 &&
          workflow.opened())
        workflow.submit(follower);
    }
  }

  std::optional<WorkflowEnd> outcome(const Workflow& workflow) const override {
    WorkflowEnd end;
    Strings troubles;
    for (const auto& [key, member] : workflow.members()) {
      if (member.phase == Phase::kSucceeded && followers_[index(key)].empty())
        end.results.insert(end.results.end(), member.results.begin(), member.results.end());
      if (member.phase == Phase::kSucceeded || member.stop) continue;
      if (end.phase != Phase::kFailed) end.phase = member.phase;
      troubles.push_back(describe(workflow, key));
    }
    if (const size_t all = troubles.size(); all > kMostNamed) {
      troubles.resize(kMostNamed);
      troubles.push_back(format("{} more did not succeed", all - kMostNamed));
    }
    end.reason = join(troubles, "; ");
    if (end.phase == Phase::kCancelled) end.cause = Cause::kCancelled;
    return end;
  }

 private:
  static constexpr size_t kMostNamed = 5;
  static size_t index(MemberKey key) { return static_cast<size_t>(key); }

  std::string describe(const Workflow& workflow, MemberKey key) const {
    const StepPlan& step = plan_.steps[index(key)];
    return format("{} {}", step.name.empty() ? "job " + step.id : "step " + step.name,
                  workflow.members().at(key).phase == Phase::kFailed ? "failed" : "was cancelled");
  }

  void skip_followers(Workflow& workflow, MemberKey key) {
    const WorkflowCancelled how{"skipped, since " + describe(workflow, key), Cause::kSkipped};
    for (std::vector<MemberKey> open = followers_[index(key)]; !open.empty();) {
      const MemberKey follower = open.back();
      open.pop_back();
      const WorkflowMember& member = workflow.members().at(follower);
      if (member.stop || member.stage == WorkflowMember::Stage::kEnded) continue;
      workflow.stop(follower, how);
      std::ranges::copy(followers_[index(follower)], std::back_inserter(open));
    }
    // Others' jobs are not worth waiting for once no step needs them.
    for (MemberKey other = 0; other < std::ssize(plan_.steps); ++other) {
      if (!plan_.steps[index(other)].is_foreign) break;
      const bool is_needed = std::ranges::any_of(followers_[index(other)], [&](MemberKey follower) {
        const WorkflowMember& member = workflow.members().at(follower);
        return !member.stop && member.stage != WorkflowMember::Stage::kEnded;
      });
      if (!is_needed && plan_.steps[index(other)].name.empty()) workflow.stop(other, how);
    }
  }

  PipelinePlan plan_;
  std::vector<std::vector<MemberKey>> followers_;
  std::vector<size_t> awaited_;
};

}  // namespace

std::unique_ptr<WorkflowPolicy> make_policy(const PipelinePlan& plan) {
  return std::make_unique<PipelinePolicy>(plan);
}

}  // namespace covey
