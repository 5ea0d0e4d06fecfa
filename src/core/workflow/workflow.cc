#include "core/workflow/workflow.h"

#include <utility>

#include "base/overloaded.h"
#include "core/workflow/policy.h"

namespace covey {

using MemberStage = WorkflowMember::Stage;

Workflow::Workflow(const WorkflowPlan& plan)
    : policy_(std::visit([](const auto& some) { return make_policy(some); }, plan)) {
  if (const auto* timed = std::get_if<SchedulePlan>(&plan)) is_paused_ = timed->schedule.paused;
  policy_->populate(*this);
}

Workflow::Workflow(Workflow&&) noexcept = default;
Workflow& Workflow::operator=(Workflow&&) noexcept = default;
Workflow::~Workflow() = default;

bool Workflow::heeds(const WorkflowEvent& event, Instant now) const {
  const auto stage_of = [this](MemberKey key) {
    const auto member = members_.find(key);
    return member != members_.end() ? member->second.stage : MemberStage::kEnded;
  };
  return !end_ &&
         std::visit(
             Overloaded{
                 [&](const WorkflowOpened&) { return !opened_ && !cancelled_; },
                 [&](const MemberSubmitted& it) {
                   return stage_of(it.member) == MemberStage::kWanted;
                 },
                 [&](const MemberRefused& it) {
                   return stage_of(it.member) == MemberStage::kWanted;
                 },
                 [&](const MemberReported& it) {
                   return stage_of(it.member) == MemberStage::kSubmitted &&
                          !members_.at(it.member).stop && policy_->heeds(it);
                 },
                 [&](const MemberEnded& it) { return stage_of(it.member) != MemberStage::kEnded; },
                 [&](const TimeCame&) { return deadline().value_or(Instant::max()) <= now; },
                 [&](const WorkflowPaused& it) { return it.is_paused != is_paused_; },
                 [&](const WorkflowCancelled& it) {
                   return !cancelled_ || (it.kills && !cancelled_->kills);
                 }},
             event);
}

std::vector<WorkflowEffect> Workflow::apply(const WorkflowEvent& event, Instant now) {
  if (!heeds(event, now)) return {};
  std::visit(Overloaded{[&](const WorkflowOpened&) {
                          opened_ = now;
                          policy_->open(*this);
                        },
                        [&](const MemberSubmitted& it) {
                          WorkflowMember& member = members_.at(it.member);
                          member.stage = MemberStage::kSubmitted;
                          member.id = it.id;
                          member.params = it.params;
                        },
                        [&](const MemberRefused& it) {
                          members_.at(it.member).refusal = it.reason;
                          end_member(it.member, Phase::kFailed);
                        },
                        [&](const MemberReported& it) { policy_->member_reported(*this, it); },
                        [&](const MemberEnded& it) {
                          WorkflowMember& member = members_.at(it.member);
                          member.value = it.value;
                          member.has_diverged = it.has_diverged;
                          member.results = it.results;
                          end_member(it.member, it.phase);
                        },
                        [&](const TimeCame&) { policy_->time_came(*this, now); },
                        [&](const WorkflowPaused& it) {
                          is_paused_ = it.is_paused;
                          if (!is_paused_) policy_->resumed(now);
                        },
                        [&](const WorkflowCancelled& it) { cancel(it); }},
             event);
  if (unended_ == 0 && cancelled_) {
    end_ = {Phase::kCancelled, cancelled_->reason, {}, cancelled_->cause};
  } else if (unended_ == 0 && opened_) {
    end_ = policy_->outcome(*this);
  }
  if (end_) end_->at = now;
  return std::exchange(effects_, {});
}

std::vector<WorkflowEffect> Workflow::outstanding() const {
  std::vector<WorkflowEffect> effects;
  for (const auto& [key, member] : members_) {
    if (member.stage == MemberStage::kWanted) effects.emplace_back(SubmitMember{key});
    if (member.stop && member.stage != MemberStage::kEnded)
      effects.emplace_back(StopMember{key, *member.stop});
  }
  return effects;
}

std::optional<Instant> Workflow::deadline() const {
  return opened_ && !cancelled_ && !is_paused_ ? policy_->deadline() : std::nullopt;
}

std::optional<Instant> Workflow::since() const { return policy_->since(); }

WorkflowMember& Workflow::add(MemberKey key, WorkflowMember member) {
  ++unended_;
  return members_[key] = std::move(member);
}

void Workflow::submit(MemberKey key) {
  WorkflowMember& member = members_.at(key);
  if (member.stage != MemberStage::kWaiting || member.stop) return;
  member.stage = MemberStage::kWanted;
  effects_.emplace_back(SubmitMember{key});
}

void Workflow::stop(MemberKey key, const WorkflowCancelled& how) {
  WorkflowMember& member = members_.at(key);
  if (member.stage == MemberStage::kEnded || (member.stop && !how.kills)) return;
  member.stop = {member.stop.value_or(how).reason, member.stop.value_or(how).cause, how.kills};
  if (member.is_foreign || member.id.empty()) {
    // There is nothing to stop, and so no end to wait for.
    member.stage = MemberStage::kEnded;
    member.phase = Phase::kCancelled;
    --unended_;
    return;
  }
  if (member.stage == MemberStage::kWanted) member.stage = MemberStage::kWaiting;
  effects_.emplace_back(StopMember{key, *member.stop});
}

void Workflow::end_member(MemberKey key, Phase phase) {
  WorkflowMember& member = members_.at(key);
  member.stage = MemberStage::kEnded;
  member.phase = phase;
  --unended_;
  if (!cancelled_) policy_->member_ended(*this, key);
}

void Workflow::cancel(const WorkflowCancelled& how) {
  cancelled_ = how;
  for (const auto& [key, member] : members_) stop(key, how);
}

}  // namespace covey
