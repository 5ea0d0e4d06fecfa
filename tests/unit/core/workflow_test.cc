#include "core/workflow/workflow.h"

#include <gtest/gtest.h>

#include "base/format.h"
#include "simulation/workflows.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

// Confirms each submission at once, and tells the effects as text.
class Driven {
 public:
  explicit Driven(const WorkflowPlan& plan) : workflow(plan) { opening = tell(WorkflowOpened{}); }

  std::string tell(const WorkflowEvent& event, Duration at = {}) {
    Strings said;
    for (const WorkflowEffect& effect : workflow.apply(event, Instant(at))) {
      if (const auto* stop = std::get_if<StopMember>(&effect)) {
        said.push_back(format("stop {}", stop->member));
        continue;
      }
      const MemberKey key = std::get<SubmitMember>(effect).member;
      said.push_back(format("submit {}", key));
      std::ignore = workflow.apply(MemberSubmitted{key, format("job{}", key)}, Instant(at));
    }
    return join(said, ", ");
  }

  Workflow workflow;
  std::string opening;
};

SearchPlan halving(int trials) {
  return {{.parallel = trials,
           .method = SearchMethod::kRandom,
           .trials = trials,
           .goal = Goal{"loss"},
           .early_stop = EarlyStop{10, 3}}};
}

SchedulePlan minutely(Overlap overlap) { return {{"* * * * *", "UTC", overlap}, Instant()}; }

TEST(Workflows, KeepTheirPromisesUnderFaults) {
  std::map<Phase, int> outcomes;
  int deaths = 0;
  for (int seed = 1; seed <= 300; ++seed) {
    const SimulatedRun run = simulate_workflow(seed);
    ASSERT_EQ(run.violation, "") << "seed " << seed;
    ++outcomes[run.outcome];
    deaths += run.takeovers;
  }
  EXPECT_GT(deaths, 1000);
  for (const Phase phase : {Phase::kSucceeded, Phase::kFailed, Phase::kCancelled})
    EXPECT_GT(outcomes[phase], 0);
}

TEST(Pipeline, SkipsWhatNeedsAFailedStepAndLetsTheRestFinish) {
  Driven it(
      PipelinePlan{{{"a", "0"}, {"b", "1", {0}}, {"c", "2", {1}}, {"d", "3"}, {"e", "4", {3}}}});
  EXPECT_EQ(it.opening, "submit 0, submit 3");
  EXPECT_EQ(it.tell(MemberEnded{0, Phase::kFailed}), "stop 1, stop 2");
  EXPECT_EQ(it.tell(MemberEnded{3}), "submit 4");
  for (const MemberKey key : {1, 2}) it.tell(MemberEnded{key, Phase::kCancelled});
  EXPECT_FALSE(it.workflow.end());
  it.tell(MemberEnded{4});
  EXPECT_EQ(it.workflow.end().value().reason, "step a failed");
}

TEST(Pipeline, NeitherStopsNorWaitsForAnothersJobOnceItIsOfNoUse) {
  Driven it(PipelinePlan{{{"", "x", {}, true}, {"", "y", {}, true}, {"", "job", {0, 1}}}});
  EXPECT_EQ(it.tell(MemberEnded{0, Phase::kFailed}), "stop 2");
  it.tell(MemberEnded{2, Phase::kCancelled});
  EXPECT_EQ(it.workflow.end().value().phase, Phase::kFailed);
}

TEST(Search, LetsTheBestThirdPastEachRung) {
  Driven it(halving(7));
  EXPECT_EQ(it.tell(MemberReported{0, 10, 5.0}), "");
  EXPECT_EQ(it.tell(MemberReported{1, 9, 6.0}), "");
  EXPECT_EQ(it.tell(MemberReported{1, 10, 6.0}), "stop 1");
  EXPECT_EQ(it.tell(MemberReported{2, 10, 4.0}), "");
  EXPECT_EQ(it.tell(MemberReported{3, 10, 4.0}), "") << "a tie goes on";
  EXPECT_EQ(it.tell(MemberReported{4, 10, std::nullopt}), "stop 4");
  EXPECT_EQ(it.tell(MemberReported{2, 30, 2.0}), "");
  EXPECT_EQ(it.tell(MemberReported{0, 29, 3.0}), "");
  EXPECT_EQ(it.tell(MemberReported{0, 30, 3.0}), "stop 0");
  EXPECT_EQ(it.tell(MemberReported{5, 95, 3.0}), "stop 5")
      << "it is judged at each rung that it has passed";
}

TEST(Search, StopsNoTrialInFavourOfOneThatHasCrashed) {
  Driven it(halving(2));
  it.tell(MemberReported{0, 10, 0.001});
  it.tell(MemberEnded{0, Phase::kFailed, 0.001});
  EXPECT_EQ(it.tell(MemberReported{1, 10, 0.5}), "");
  it.tell(MemberEnded{1, Phase::kSucceeded, 0.4});
  EXPECT_EQ(it.workflow.end().value().results, Strings{"job1"});
}

TEST(Schedule, MakesOneRunOfAllThatWereMissed) {
  Driven it(minutely(Overlap::kAllow));
  EXPECT_EQ(it.tell(TimeCame{}, 59s), "");
  EXPECT_EQ(it.tell(TimeCame{}, 24h + 30s), "submit 86400");
  EXPECT_EQ(it.workflow.deadline(), Instant(24h + 1min));
}

TEST(Schedule, SkipsOrReplacesARunThatOverlaps) {
  Driven skips(minutely(Overlap::kSkip));
  skips.tell(TimeCame{}, 60s);
  EXPECT_EQ(skips.tell(TimeCame{}, 120s), "");
  EXPECT_EQ(skips.tell(MemberEnded{60}, 130s), "");
  EXPECT_EQ(skips.tell(TimeCame{}, 180s), "submit 180");

  Driven replaces(minutely(Overlap::kReplace));
  replaces.tell(TimeCame{}, 60s);
  EXPECT_EQ(replaces.tell(TimeCame{}, 120s), "stop 60");
  EXPECT_EQ(replaces.tell(TimeCame{}, 180s), "");
  EXPECT_EQ(replaces.tell(MemberEnded{60, Phase::kCancelled}, 190s), "submit 180");
}

TEST(Schedule, MakesUpForNothingAfterAPauseOrPastItsLimit) {
  SchedulePlan plan = minutely(Overlap::kAllow);
  plan.schedule.catch_up = 10s;
  Driven it(plan);
  EXPECT_EQ(it.tell(TimeCame{}, 71s), "");
  it.tell(WorkflowPaused{}, 80s);
  EXPECT_EQ(it.tell(TimeCame{}, 120s), "");
  it.tell(WorkflowPaused{false}, 181s);
  EXPECT_EQ(it.tell(TimeCame{}, 182s), "");
  EXPECT_EQ(it.tell(TimeCame{}, 250s), "submit 240");
}

}  // namespace
}  // namespace covey::testing
