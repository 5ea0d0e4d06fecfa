#include "simulation/workflows.h"

#include <algorithm>
#include <deque>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "core/workflow/workflow.h"
#include "support/dice.h"

namespace covey::testing {
namespace {

constexpr int64_t kLastTrialStep = 30;
constexpr int64_t kScheduleStart = 1'800'000'000;  // A whole minute.

struct FakeMember {
  Phase fate = Phase::kSucceeded;
  double quality = 0;  // Curves never cross.
  bool has_started = false;
  int64_t step = 0;
  std::optional<Cause> stopped;
  std::optional<Phase> end;
};

class WorkflowWorld {
 public:
  explicit WorkflowWorld(int seed) : dice_(seed), plan_(any_plan()), workflow_(plan_) {}

  SimulatedRun run() && {
    restart();
    const bool is_timed = std::holds_alternative<SchedulePlan>(plan_);
    for (int turn = 0; turn < (is_timed ? 600 : 100'000) && !workflow_.end(); ++turn) take_turn();
    while (is_timed && !effects_.empty()) carry_out();
    std::visit([this](const auto& plan) { check(plan); }, plan_);
    if (workflow_.end()) run_.outcome = workflow_.end()->phase;
    return std::move(run_);
  }

 private:
  WorkflowPlan any_plan() {
    const int kind = dice_.below(3);
    if (kind == 0) {
      return SchedulePlan{{"@every 1m", "UTC", dice_.any<Overlap>()},
                          Instant(std::chrono::seconds(kScheduleStart))};
    }
    if (kind == 1) {
      return SearchPlan{{.parallel = dice_.between(1, 5),
                         .method = SearchMethod::kRandom,
                         .trials = dice_.between(1, 20),
                         .goal = Goal{"loss", dice_.one_in(2)},
                         .early_stop = EarlyStop{dice_.between(1, 5), dice_.between(2, 4)}}};
    }
    PipelinePlan plan;
    for (MemberKey key = 0, size = dice_.between(1, 12); key < size; ++key) {
      StepPlan& step = plan.steps.emplace_back(StepPlan{format("s{}", key), std::to_string(key)});
      for (MemberKey earlier = 0; earlier < key; ++earlier) {
        if (dice_.one_in(4)) step.after.push_back(earlier);
      }
      members_[key] = any_member();
    }
    return plan;
  }

  FakeMember any_member() {
    return {dice_.one_in(12) ? Phase::kFailed : Phase::kSucceeded,
            static_cast<double>(dice_.below(1'000'000))};
  }

  void require(bool holds, const std::string& otherwise) {
    if (!holds && run_.violation.empty()) run_.violation = otherwise;
  }

  void record(const WorkflowEvent& event) {
    if (!workflow_.heeds(event, now_)) return;
    journal_.emplace_back(dump(workflow_event_to_json(event)), now_);
    for (WorkflowEffect& effect : workflow_.apply(event, now_))
      effects_.push_back(std::move(effect));
  }

  void restart() {
    workflow_ = Workflow(plan_from_json(Json::parse(dump(plan_to_json(plan_)))));
    for (const auto& [line, at] : journal_)
      std::ignore = workflow_.apply(workflow_event_from_json(Json::parse(line)).value(), at);
    const std::vector<WorkflowEffect> outstanding = workflow_.outstanding();
    effects_.assign(outstanding.begin(), outstanding.end());
    news_.clear();
    for (const auto& [key, member] : members_) {
      if (member.end) news_.push_back(key);
    }
    record(WorkflowOpened{});
  }

  void take_turn() {
    const int choice = dice_.below(100);
    if (choice < 3) {
      ++run_.takeovers;
      now_ += std::chrono::seconds(dice_.one_in(3) ? dice_.below(400) : 0);
      restart();
    } else if (choice < 30 && !effects_.empty()) {
      carry_out();
    } else if (choice < 45 && !news_.empty()) {
      hear_an_end();
    } else if (choice < 90 && !members_.empty()) {
      const auto count = static_cast<int>(std::min<size_t>(members_.size(), 20));
      auto& [key, member] = *std::prev(members_.end(), dice_.between(1, count));
      advance(key, member);
    } else if (dice_.one_in(3000) && !std::holds_alternative<SchedulePlan>(plan_)) {
      run_.was_harmed = true;
      record(WorkflowCancelled{"by a user"});
    } else {
      now_ += std::chrono::seconds(dice_.below(40));
      if (workflow_.heeds(TimeCame{}, now_)) noticed_.insert(minute_of(now_));
      record(TimeCame{});
    }
  }

  static MemberKey minute_of(Instant time) {
    return std::chrono::floor<std::chrono::minutes>(time).time_since_epoch().count() * 60;
  }

  int64_t running() const {
    return std::ranges::count_if(
        members_, [](const auto& entry) { return entry.second.has_started && !entry.second.end; });
  }

  void carry_out() {
    const WorkflowEffect effect = effects_.front();
    effects_.pop_front();
    if (const auto* stop = std::get_if<StopMember>(&effect)) {
      FakeMember& member = members_.at(stop->member);
      if (!member.end) member.stopped = stop->how.cause;
      return;
    }
    // The job and its event are one transaction.
    const MemberKey key = std::get<SubmitMember>(effect).member;
    const MemberSubmitted event{key, std::to_string(key)};
    if (!workflow_.heeds(event, now_)) return;
    std::visit([&](const auto& plan) { check_start(plan, key); }, plan_);
    FakeMember& member = members_.try_emplace(key, any_member()).first->second;
    require(!std::exchange(member.has_started, true), format("{} was submitted twice", key));
    record(event);
  }

  double value_of(const FakeMember& member) const {
    const auto* search = std::get_if<SearchPlan>(&plan_);
    const double cost = member.quality + 0.5 / static_cast<double>(member.step + 1);
    return search != nullptr ? search->sweep.goal.value().cost_of(cost) : cost;
  }

  void advance(MemberKey key, FakeMember& member) {
    if (member.end || (!member.has_started && !member.stopped)) return;
    const bool is_trial = std::holds_alternative<SearchPlan>(plan_);
    if (member.stopped && dice_.one_in(2)) {
      member.end = Phase::kCancelled;
    } else if (member.has_started && (is_trial ? member.step >= kLastTrialStep : dice_.one_in(3))) {
      member.end = member.fate;
    } else if (member.has_started) {
      member.step += dice_.between(1, 4);
      if (is_trial) record(MemberReported{key, member.step, value_of(member)});
    }
    if (member.end) news_.push_back(key);
  }

  void hear_an_end() {
    const auto news = news_.begin() + dice_.below(static_cast<int>(news_.size()));
    const FakeMember& member = members_.at(*news);
    record(
        MemberEnded{*news, member.end.value(), value_of(member), false, {std::to_string(*news)}});
    if (!dice_.one_in(4)) news_.erase(news);
  }

  bool may_run(const StepPlan& step) const {
    return std::ranges::all_of(
        step.after, [this](MemberKey key) { return members_.at(key).end == Phase::kSucceeded; });
  }

  void check_start(const PipelinePlan& plan, MemberKey key) {
    require(may_run(plan.steps.at(static_cast<size_t>(key))),
            format("step {} began too soon", key));
  }
  void check_start(const SearchPlan& plan, MemberKey /*key*/) {
    require(running() < plan.sweep.parallel, "too many trials ran at once");
  }
  void check_start(const SchedulePlan& plan, MemberKey key) {
    require(noticed_.contains(key), format("a run for {}, which was not the latest time", key));
    require(plan.schedule.overlap == Overlap::kAllow || running() == 0, "two runs overlapped");
  }

  // False if there is no more to check.
  bool check_end() {
    require(workflow_.end() && running() == 0, "it never ended, or left something running");
    if (run_.was_harmed)
      require(run_.violation.empty() && workflow_.end()->phase == Phase::kCancelled,
              "not cancelled");
    return run_.violation.empty() && !run_.was_harmed;
  }

  void check(const PipelinePlan& plan) {
    if (!check_end()) return;
    bool has_failure = false;
    for (const auto& [key, member] : members_) {
      const bool was_due = may_run(plan.steps.at(static_cast<size_t>(key)));
      require(member.has_started == was_due, format("step {} was lost", key));
      require(was_due ? !member.stopped : member.stopped == Cause::kSkipped,
              "a wrong step was skipped");
      has_failure = has_failure || member.end == Phase::kFailed;
    }
    require(workflow_.end().value().phase == (has_failure ? Phase::kFailed : Phase::kSucceeded),
            "the wrong outcome");
  }

  void check(const SearchPlan& plan) {
    if (!check_end()) return;
    require(std::ssize(members_) == plan.sweep.trials, "a trial was lost");
    const auto quality = [](const auto& entry) { return entry.second.quality; };
    require(!std::ranges::min_element(members_, {}, quality)->second.stopped,
            "the best was stopped");
    std::map<MemberKey, FakeMember> whole = members_;
    std::erase_if(whole, [](const auto& entry) { return entry.second.end != Phase::kSucceeded; });
    const Strings best =
        whole.empty()
            ? Strings()
            : Strings{std::to_string(std::ranges::min_element(whole, {}, quality)->first)};
    require(workflow_.end().value().results == best, "the wrong trial was passed on");
  }

  void check(const SchedulePlan& plan) {
    require(!noticed_.empty() && !members_.empty(), "nothing ran");
    for (const MemberKey key : noticed_) {
      require(plan.schedule.overlap != Overlap::kAllow || members_.contains(key),
              format("the run for {} was lost", key));
    }
  }

  Dice dice_;
  std::map<MemberKey, FakeMember> members_;
  WorkflowPlan plan_;
  Workflow workflow_;
  Instant now_{std::chrono::seconds(kScheduleStart)};
  std::vector<std::pair<std::string, Instant>> journal_;
  std::deque<WorkflowEffect> effects_;
  std::vector<MemberKey> news_;
  std::set<MemberKey> noticed_;  // The latest minute, each time that the server saw a new one.
  SimulatedRun run_;
};

}  // namespace

SimulatedRun simulate_workflow(int seed) { return WorkflowWorld(seed).run(); }

}  // namespace covey::testing
