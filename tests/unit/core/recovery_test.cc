// Whom a lifecycle blames, and how it changes its size.

#include <gtest/gtest.h>

#include "support/story.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

ReplicaFailed victim_in(const Story& job, const std::string& replica) {
  ReplicaFailed event = job.failure_of(replica, 1);
  event.failure.guilt = Guilt::kVictim;
  return event;
}

Story under_way(const std::string& yaml) {
  Story job(yaml);
  job.run();
  return job;
}

TEST(Blame, GoesToACulpritThatEndsAfterItsVictims) {
  Story job = under_way("roles: {w: {replicas: 3}}");
  job.apply(victim_in(job, "w-0"));
  job.apply(victim_in(job, "w-2"));
  job.wait(1s);
  job.fail("w-1", 7);
  job.end("w-0");
  job.end("w-2");
  EXPECT_EQ(job.reason(), "w-1 exited with code 7");
  const std::vector<Peers>& peers = job.state().failures.back().peers;
  ASSERT_EQ(peers.size(), 1U);
  EXPECT_EQ(peers[0].who, (Strings{"w-0", "w-2"}));
}

TEST(Blame, AVictimOfALostMachineSpendsTheBudgetForInfrastructure) {
  Story job = under_way("roles: {w: {replicas: 2}}\nretries: {max: 0, infrastructure: 1}");
  job.apply(victim_in(job, "w-0"));
  ReplicaFailed lost = job.failure_of("w-1", 0);
  lost.failure.cause = Cause::kNodeLost;
  job.apply(lost);
  job.end("w-0");
  EXPECT_EQ(job.end("w-1"), "open 2, start w-0#2, start w-1#2");
  EXPECT_EQ(job.state().attempts.front().cause, Cause::kNodeLost);
}

TEST(Blame, TimeIsLostFromAFailureUntilAllRunAgain) {
  Story job = under_way("retries: 1");
  job.wait(100s);
  job.fail("worker-0");
  job.wait(4s);
  job.start("worker-0");
  job.wait(50s);
  EXPECT_EQ(job.state().time_lost, 4s);
}

TEST(Elastic, StartsWithTheRoomThereIsAndGrowsAtNoCost) {
  Story job("roles: {w: {elastic: {min: 1, max: 3}}}");
  EXPECT_EQ(job.apply(Admitted{1}), "open 1, start w-0#1");
  EXPECT_EQ(job.apply(RoomChanged{2, "room"}), "stop w-0#1");
  job.apply(RoomChanged{8, "more room"});
  EXPECT_EQ(job.end("w-0"), "open 2, start w-0#2, start w-1#2, start w-2#2");
  EXPECT_EQ(job.apply(RoomChanged{4, "still enough"}), "");
  EXPECT_EQ(job.state().retries_used, 0);
}

TEST(Elastic, StaysWithinItsBoundsAndSucceedsAtItsPresentSize) {
  Story job = under_way("roles: {w: {replicas: 3, elastic: {min: 2, max: 3}}}");
  job.apply(RoomChanged{0, "none"});
  job.end("w-0");
  job.end("w-1");
  EXPECT_EQ(job.end("w-2"), "open 2, start w-0#2, start w-1#2");
  job.succeed("w-0");
  job.succeed("w-1");
  EXPECT_EQ(job.phase(), "Succeeded");
}

TEST(Elastic, AFailureWhileItStopsToResizeIsNone) {
  Story job = under_way("roles: {w: {elastic: {min: 1, max: 2}}}");
  job.apply(ScaleRequested{1, "asked"});
  job.fail("w-0");
  EXPECT_EQ(job.fail("w-1"), "open 2, start w-0#2");
  EXPECT_TRUE(job.state().failures.empty());
}

}  // namespace
}  // namespace covey::testing
