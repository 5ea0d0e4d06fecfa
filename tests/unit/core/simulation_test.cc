// Random charters under random faults, against a target that behaves as events.h says it must.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/json.h"
#include "support/dice.h"
#include "support/property.h"
#include "support/story.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

std::vector<Rule> random_rules(Dice& dice) {
  std::vector<Rule> rules;
  for (int left = dice.below(3); left > 0; --left) {
    Rule& rule = rules.emplace_back(Rule{dice.any<Trigger>(), dice.any<Action>()});
    if (rule.when == Trigger::kFailed && dice.one_in(3)) rule.exit_codes = {{1, 1}};
    if (dice.one_in(4)) rule.replica = dice.below(2);
    if (dice.one_in(2)) rule.max = dice.below(3);
    if (rule.when == Trigger::kPending || dice.one_in(3)) rule.after = (1 + dice.below(5)) * 1s;
  }
  return rules;
}

Charter random_charter(Dice& dice) {
  Charter charter{
      .retries = {dice.below(4), dice.any<RetryScope>(), {}, dice.below(3) * 1s, dice.below(3)},
      .rules = random_rules(dice),
      .grace_period = dice.below(4) * 1s};
  if (dice.one_in(5)) charter.retries.on_exit_codes = {{2, 2}};
  if (dice.one_in(5)) charter.success = {dice.below(3), dice.below(3)};
  if (dice.one_in(5)) charter.timeout = 20s;
  if (dice.one_in(5)) charter.start_timeout = 8s;
  for (int index = 0, count = 1 + dice.below(3); index < count; ++index) {
    RoleCharter role{format("r{}", index), index == 0 ? 1 + dice.below(3) : dice.below(3)};
    if (index > 0) role.completion = dice.any<Completion>();
    role.min_succeeded = dice.one_in(3) ? dice.below(role.replicas + 1) : role.replicas;
    if (index > 0 && dice.one_in(2))
      role.depends_on = {{format("r{}", dice.below(index)), dice.any<Milestone>()}};
    role.rules = random_rules(dice);
    charter.roles.push_back(role);
  }
  std::ranges::rotate(charter.roles,
                      charter.roles.begin() + dice.below(static_cast<int>(charter.roles.size())));
  if (const RoleCharter& first = charter.roles[0]; first.replicas > 0 && dice.one_in(3))
    charter.elastic = {.role = 0, .min = 1, .max = 4, .initial = first.replicas};
  return charter;
}

// Runs one job beside a twin that is rebuilt from its state before every event.
class Simulation {
 public:
  explicit Simulation(int seed)
      : dice_(seed), job_(random_charter(dice_)), twin_(Json(job_.charter()).get<Charter>()) {}

  Phase run() {
    apply(Admitted{});
    for (int steps = 0; !is_final(job_.state().phase); ++steps) {
      check(steps < 2000, "the job does not end");
      if (is_parked(job_.state().phase)) unpark();
      if (is_final(job_.state().phase)) break;
      check(!live_.empty() || job_.deadline(), "nothing runs and nothing is due");
      step();
    }
    check(Json(twin_.state()) == Json(job_.state()), "the restored twin ended differently");
    return job_.state().phase;
  }

 private:
  struct Live {
    bool started = false;
    bool reported = false;
    bool stopped = false;
  };

  void check(bool holds, const char* otherwise) const {
    if (!holds) require(false, format("{}\n{}\n{}", otherwise, dump(job_.charter()), history_));
  }

  void step() {
    const Instant next = now_ + dice_.below(1000) * 1ms;
    if (const auto due = job_.deadline(); due && (live_.empty() || *due <= next)) {
      now_ = std::max(now_, *due);
      apply(Tick{});
      return;
    }
    now_ = next;
    if (dice_.one_in(150)) {
      apply(CancelRequested{"asked", dice_.below(3) * 1s});
    } else if (dice_.one_in(40)) {
      const int spent = job_.state().retries_used;
      apply(SuspendRequested{"asked", dice_.one_in(2)});
      check(job_.state().retries_used == spent, "a suspension cost a retry");
    } else if (job_.charter().elastic && dice_.one_in(20)) {
      const int spent = job_.state().retries_used;
      const int size = dice_.below(6);
      apply(dice_.one_in(2) ? Event(ScaleRequested{size}) : Event(RoomChanged{size}));
      check(job_.state().retries_used == spent, "a change of size cost a retry");
    } else if (!over_.empty() && dice_.one_in(15)) {
      repeat_the_past(over_[static_cast<size_t>(dice_.below(static_cast<int>(over_.size())))]);
    } else {
      auto& [run, live] = *std::next(live_.begin(), dice_.below(static_cast<int>(live_.size())));
      report_on(run, live);
    }
  }

  void unpark() {
    check(live_.empty() && !job_.deadline(), "it is parked with something going on");
    const Duration ran = running_time(job_.state(), now_);
    now_ += 1h;
    if (dice_.one_in(2)) apply(ResumeRequested{});
    apply(Admitted{});
    check(running_time(job_.state(), now_) == ran, "time in the queue counted as running");
  }

  void report_on(ReplicaRun run, Live& live) {
    if (dice_.one_in(live.reported || live.stopped ? 2 : 15)) {
      live_.erase(run);
      over_.push_back(run);
      apply(ReplicaEnded{run});
    } else if (!live.started) {
      live.started = true;
      apply(ReplicaStarted{run, "host", {1}});
    } else if (!std::exchange(live.reported, true)) {
      apply(dice_.one_in(3) ? Event(failure_of(run)) : Event(ReplicaSucceeded{run}));
    }
  }

  ReplicaFailed failure_of(const ReplicaRun& run) {
    const ProcessId who{run.attempt, job_.charter().roles[run.role].name, run.index};
    Failure failure{Cause::kExit, who, "host", now_ - dice_.below(2000) * 1ms, 1 + dice_.below(2)};
    failure.guilt = dice_.any<Guilt>();
    return {run, failure};
  }

  void repeat_the_past(const ReplicaRun& run) {
    Lifecycle copy = job_;
    for (const Event& event : {Event(ReplicaStarted{run}), Event(ReplicaSucceeded{run}),
                               Event(failure_of(run)), Event(ReplicaEnded{run})}) {
      check(copy.apply(event, now_).empty(), "a run that is over had effects");
    }
    check(Json(copy.state()) == Json(job_.state()), "a run that is over changed the state");
  }

  void apply(const Event& event) {
    const Json recorded = event_to_json(event);
    // JSON is slow under sanitizers, so the state goes through it only now and then.
    twin_ = Lifecycle(twin_.charter(),
                      dice_.one_in(8) ? Json(twin_.state()).get<State>() : twin_.state());
    const bool decided = job_.state().verdict.has_value();
    const Phase verdict = decided ? job_.state().verdict->phase : Phase::kQueued;
    const std::vector<Effect> effects = job_.apply(event, now_);
    history_ +=
        format("{} {}: {}\n", now_.time_since_epoch() / 1ms, dump(recorded), text_of(effects));
    check(text_of(twin_.apply(*event_from_json(recorded), now_)) == text_of(effects),
          "the restored twin acted differently");
    check(!decided || job_.state().verdict->phase == verdict, "the verdict changed");
    for (const Effect& effect : effects) carry_out(effect);
    check(!is_final(job_.state().phase) || live_.empty(), "it ended with a live replica");
    check_budgets();
  }

  std::string text_of(const std::vector<Effect>& effects) const {
    std::string text;
    for (const Effect& effect : effects) text += describe(effect, job_.charter()) + "; ";
    return text;
  }

  void carry_out(const Effect& effect) {
    if (const auto* open = std::get_if<OpenAttempt>(&effect)) {
      check(!job_.charter().elastic || (open->size >= 1 && open->size <= 4),
            "a size out of bounds");
      check(live_.empty(), "an attempt opened beside the last one");
    } else if (const auto* start = std::get_if<StartReplica>(&effect)) {
      const ReplicaRun& run = start->run;
      int& last = attempts_[{run.role, run.index}];
      check(!live_.contains({run.role, run.index, last}), "a replica runs twice");
      check(run.attempt > last && run.attempt <= job_.state().attempt, "a wrong attempt number");
      last = run.attempt;
      live_[run] = {};
    } else if (const auto* stop = std::get_if<StopReplica>(&effect)) {
      check(live_.contains(stop->run) && !live_[stop->run].stopped, "a needless stop");
      live_[stop->run].stopped = true;
    } else if (const auto* kill = std::get_if<KillReplica>(&effect)) {
      check(live_.contains(kill->run), "it killed a run that is over");
      live_[kill->run].stopped = true;
    } else if (const std::string& text = std::get<Announce>(effect).text;
               contains(text, "; restarting ") && !contains(text, " goes from ") &&
               !contains(text, "costs no retry")) {
      ++restarts_;
    }
  }

  void check_budgets() const {
    const Charter& charter = job_.charter();
    const State& state = job_.state();
    int affordable = charter.retries.max + charter.retries.infrastructure;
    const auto check_rules = [&](const std::vector<Rule>& rules, const std::vector<int>& uses) {
      for (size_t i = 0; i < rules.size(); ++i) {
        check(uses[i] <= rules[i].max.value_or(kUnlimited), "a rule was used past its max");
        if (rules[i].then >= Action::kRestartJob) affordable += rules[i].max.value_or(0);
      }
    };
    check_rules(charter.rules, state.rule_uses);
    for (size_t role = 0; role < state.roles.size(); ++role) {
      check_rules(charter.roles[role].rules, state.roles[role].rule_uses);
    }
    check(state.retries_used <= charter.retries.max &&
              state.infrastructure_retries_used <= charter.retries.infrastructure &&
              restarts_ <= affordable,
          "more restarts than allowed");
  }

  Dice dice_;
  Lifecycle job_;
  Lifecycle twin_;
  Instant now_{1h};
  std::map<ReplicaRun, Live> live_;
  std::vector<ReplicaRun> over_;
  std::map<std::pair<size_t, int>, int> attempts_;
  int restarts_ = 0;
  std::string history_;
};

TEST(Simulation, EveryJobEndsWithinItsBudgetsWithItsInvariantsKept) {
  std::map<Phase, int> endings;
  for_all([&] { ++endings[Simulation(any_int(0, 1 << 30)).run()]; }, 200);
  EXPECT_EQ(endings.size(), 3U) << "the faults drawn do not reach every ending";
}

}  // namespace
}  // namespace covey::testing
