#include "core/lifecycle/world.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "support/story.h"

namespace covey::testing {
namespace {

bool is_wrong(const WorldPlan& plan, const Membership& member) {
  return objection_to(plan, member).has_value();
}

TEST(World, AStatedShapeAllowsOnlyItsOwnSize) {
  const WorldPlan plan{.size = 4, .nodes = 2, .processes = 2};
  for (int size = 1; size <= 8; ++size) {
    for (const bool is_launched : {false, true})
      EXPECT_EQ(is_wrong(plan, {"torch", 0, size, size, is_launched}), size != 4) << size;
  }
}

TEST(World, ALauncherMayFillReplicasWhoseProcessesAreNotStated) {
  const WorldPlan plan{.size = 2, .nodes = 2};
  EXPECT_FALSE(is_wrong(plan, {"torch", 0, 16, 16, true}));
  EXPECT_TRUE(is_wrong(plan, {"torch", 0, 16, 2, false}));
  EXPECT_TRUE(is_wrong(plan, {"torch", 0, 1, 1, true}));
}

TEST(World, UnderAnotherRendezvousOnlyAWorldOfOneIsWrong) {
  const WorldPlan plan{.size = 4, .nodes = 2, .processes = 2};
  EXPECT_FALSE(is_wrong(plan, {"torch", 0, 6, 6, true, true}));
  EXPECT_FALSE(is_wrong(plan, {"torch", 0, 1, 1, true, true}));
  EXPECT_TRUE(is_wrong(plan, {"torch", 0, 1, 6, true, true}));
  EXPECT_TRUE(is_wrong({}, {"mpi4py", 0, 1, 2, true}));
  EXPECT_FALSE(is_wrong({.size = 1}, {"torch", 0, 1, 1}));
}

TEST(World, RanksMayComeInAnyOrderButNotTwice) {
  constexpr int kReplicas = 5;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> ranks(kReplicas);
    std::iota(ranks.begin(), ranks.end(), 0);
    std::ranges::shuffle(ranks, random);
    const bool has_twin = seed % 2 == 1;
    if (has_twin) ranks[1 + random() % (kReplicas - 1)] = ranks[0];
    Story job("roles: {w: {replicas: 5}}\nretries: 3");
    job.run();
    for (size_t replica = 0; replica < ranks.size(); ++replica) {
      const ReplicaRun run = job.run_of("w-" + std::to_string(replica));
      job.apply(ReplicaObserved{run, {{"torch", ranks[replica]}, {"mpi4py", run.index}}});
    }
    EXPECT_EQ(job.cause(), has_twin ? "wrong-world" : "") << seed;
    EXPECT_EQ(job.state().retries_used, 0);
  }
}

TEST(World, ANewAttemptMayDealTheRanksAnew) {
  Story job("roles: {w: {replicas: 2}}\nretries: 1");
  job.run();
  job.apply(ReplicaObserved{job.run_of("w-0"), {{"torch", 0}}});
  job.fail("w-0");
  job.end("w-1");
  job.apply(ReplicaObserved{job.run_of("w-1"), {{"torch", 0}}});
  EXPECT_EQ(job.state().attempt, 2);
  EXPECT_EQ(job.cause(), "");
}

}  // namespace
}  // namespace covey::testing
