// Keeps `parallel` trials open, and stops the bad ones by asynchronous successive halving.
//
// The rungs are at `minSteps` times each power of `factor`. A trial that reaches one goes on only
// if its best value so far is among the best 1/factor of those seen there, or is the very best. No
// trial waits for another.

#include <algorithm>
#include <unordered_map>

#include "base/format.h"
#include "core/workflow/policy.h"

namespace covey {
namespace {

class SearchPolicy final : public WorkflowPolicy {
 public:
  explicit SearchPolicy(SearchPlan plan) : plan_(std::move(plan)) {}

  void populate(Workflow& workflow) override {
    for (const std::string& id : plan_.given) {
      workflow.add(made_++, {plan_.are_held ? WorkflowMember::Stage::kWaiting
                                            : WorkflowMember::Stage::kSubmitted,
                             id});
    }
  }

  void open(Workflow& workflow) override {
    for (MemberKey key = 0; key < made_; ++key) workflow.submit(key);
    fill(workflow);
  }

  void member_ended(Workflow& workflow, MemberKey key) override {
    const WorkflowMember& member = workflow.members().at(key);
    if (refusal_.empty()) refusal_ = member.refusal;
    has_value_ = has_value_ || member.value || member.has_diverged;
    // Its name is most likely mistyped, and the rest would run for nothing.
    if (plan_.sweep.goal && !has_value_ && member.phase == Phase::kSucceeded &&
        ++silent_ == kMostSilentTrials && made_ < plan_.sweep.trials) {
      refusal_ =
          format("{} trials have ended without reporting {}", silent_, plan_.sweep.goal->metric);
    }
    // Or the others would be stopped in favour of a trial that yields nothing.
    if (member.phase == Phase::kFailed || member.has_diverged) withdraw(key);
    costs_.erase(key);
    if (workflow.opened()) fill(workflow);
  }

  bool heeds(const MemberReported& report) const override {
    return plan_.sweep.early_stop && has_reached_rung(report);
  }

  void member_reported(Workflow& workflow, const MemberReported& report) override {
    const Goal& goal = plan_.sweep.goal.value();
    has_value_ = true;
    if (!report.value) {
      withdraw(report.member);
      workflow.stop(report.member, {format("stopped early, since {} diverged at step {}",
                                           goal.metric, report.step),
                                    Cause::kStoppedEarly});
      return;
    }
    const double cost = goal.cost_of(*report.value);
    while (has_reached_rung(report)) {
      std::vector<double>& own = costs_[report.member];
      rungs_.resize(std::max(rungs_.size(), own.size() + 1));
      std::vector<double>& rung = rungs_[own.size()];
      own.push_back(cost);
      const auto better = std::ranges::lower_bound(rung, cost) - rung.begin();
      rung.insert(std::ranges::upper_bound(rung, cost), cost);
      if (better < std::max<int64_t>(std::ssize(rung) / plan_.sweep.early_stop->factor, 1))
        continue;
      workflow.stop(report.member,
                    {format("stopped early at step {}, where its {} of {:.6g} ranked {} of {}",
                            report.step, goal.metric, *report.value, better + 1, rung.size()),
                     Cause::kStoppedEarly});
      return;
    }
  }

  std::optional<WorkflowEnd> outcome(const Workflow& workflow) const override {
    if (!refusal_.empty()) return WorkflowEnd{Phase::kFailed, "it could not go on: " + refusal_};
    const std::optional<Goal>& goal = plan_.sweep.goal;
    const WorkflowMember* best = nullptr;
    std::map<Phase, int64_t> counts;
    for (const auto& [key, member] : workflow.members()) {
      ++counts[member.phase];
      if (!goal || member.phase != Phase::kSucceeded || !member.value || member.has_diverged)
        continue;
      if (best == nullptr || goal->cost_of(*member.value) < goal->cost_of(best->value.value()))
        best = &member;
    }
    if (best != nullptr) return WorkflowEnd{Phase::kSucceeded, "", {best->id}};
    if (goal && counts[Phase::kSucceeded] > 0)
      return WorkflowEnd{Phase::kFailed,
                         "no trial that succeeded has a number for " + goal->metric};
    if (counts[Phase::kFailed] > 0) {
      return WorkflowEnd{Phase::kFailed, format("{} of {} failed", counts[Phase::kFailed],
                                                counted(made_, "trial"))};
    }
    if (counts[Phase::kCancelled] == 0) return WorkflowEnd{};
    return WorkflowEnd{Phase::kCancelled,
                       format("{} of {} did not run to the end", counts[Phase::kCancelled],
                              counted(made_, "trial")),
                       {},
                       Cause::kCancelled};
  }

 private:
  void fill(Workflow& workflow) {
    while (refusal_.empty() && made_ < plan_.sweep.trials &&
           workflow.unended() < plan_.sweep.parallel) {
      workflow.add(made_, {});
      workflow.submit(made_++);
    }
  }

  bool has_reached_rung(const MemberReported& report) const {
    const EarlyStop& rule = plan_.sweep.early_stop.value();
    const auto own = costs_.find(report.member);
    int64_t steps = report.step / rule.min_steps;
    for (size_t passed = own != costs_.end() ? own->second.size() : 0; passed > 0; --passed)
      steps /= rule.factor;
    return steps > 0;
  }

  void withdraw(MemberKey key) {
    for (size_t index = 0; const double cost : std::exchange(costs_[key], {})) {
      std::vector<double>& rung = rungs_[index++];
      rung.erase(std::ranges::lower_bound(rung, cost));
    }
  }

  static constexpr int kMostSilentTrials = 3;

  SearchPlan plan_;
  bool has_value_ = false;
  int silent_ = 0;
  MemberKey made_ = 0;
  std::string refusal_;                                       // After one, no more trials are made.
  std::vector<std::vector<double>> rungs_;                    // Each is sorted.
  std::unordered_map<MemberKey, std::vector<double>> costs_;  // Of open trials, at each rung.
};

}  // namespace

std::unique_ptr<WorkflowPolicy> make_policy(const SearchPlan& plan) {
  return std::make_unique<SearchPolicy>(plan);
}

}  // namespace covey
