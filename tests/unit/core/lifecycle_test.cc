#include <gtest/gtest.h>

#include "support/jobs.h"
#include "support/story.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

// A running job with the replicas w-0 and w-1.
Story pair_with(const std::string& yaml) {
  Story job("roles: {w: {replicas: 2}}\n" + yaml);
  job.run();
  return job;
}

Story running(const std::string& yaml) {
  Story job(yaml);
  job.run();
  return job;
}

TEST(Gang, StartsTogetherAndRunsOnceAllHaveStarted) {
  Story job("roles: {a: {}, b: {replicas: 2}}");
  EXPECT_EQ(job.phase(), "Queued");
  EXPECT_EQ(job.admit(), "open 1, start a-0#1, start b-0#1, start b-1#1");
  EXPECT_EQ(job.admit(), "");
  job.start("b-1");
  job.start("a-0");
  EXPECT_EQ(job.phase(), "Starting");
  job.start("b-0");
  EXPECT_EQ(job.phase(), "Running");
}

TEST(Gang, SucceedsWhenAllHave) {
  Story job = pair_with("");
  EXPECT_EQ(job.succeed("w-0"), "");
  EXPECT_EQ(job.phase(), "Running");
  job.succeed("w-1");
  EXPECT_EQ(job.phase(), "Succeeded");
}

TEST(Gang, OneFailureStopsThePeersAndKillsThemAfterTheGracePeriod) {
  Story job = pair_with("gracePeriod: 5");
  EXPECT_EQ(job.fail("w-1", 139), "stop w-1#1, stop w-0#1");
  EXPECT_EQ(job.wait(4s), "");
  EXPECT_EQ(job.wait(1s), "kill w-0#1");
  EXPECT_EQ(job.phase(), "Running");
  job.fail("w-0", 137);
  EXPECT_EQ(job.phase(), "Failed");
  EXPECT_EQ(job.reason(), "w-1 exited with code 139 (how a shell reports SIGSEGV)");
  EXPECT_EQ(job.cause(), "exit");
}

TEST(Gang, TheGracePeriodEndsSoonAfterTheLastRank) {
  Story job = pair_with("gracePeriod: 600");
  job.apply(CancelRequested{});
  job.apply(ReplicaObserved{.run = job.run_of("w-0"), .awaits_peers = true});
  EXPECT_EQ(job.wait(100s), "");
  job.end("w-1");
  EXPECT_EQ(job.wait(1s), "");
  EXPECT_EQ(job.wait(1s), "kill w-0#1");
}

TEST(Gang, ReplicasDoNotWaitForEachOtherOnceAllRanksAreGone) {
  Story job = pair_with("gracePeriod: 600");
  job.apply(CancelRequested{});
  for (const char* replica : {"w-0", "w-1"})
    job.apply(ReplicaObserved{.run = job.run_of(replica), .awaits_peers = true});
  EXPECT_EQ(job.wait(2s), "kill w-0#1, kill w-1#1");
}

TEST(Gang, WithoutAGracePeriodKillsAtOnce) {
  Story job = pair_with("gracePeriod: 0");
  EXPECT_EQ(job.end("w-0"), "kill w-1#1");
}

TEST(Gang, BlamesTheEarlierFailureWhenReportsCross) {
  Story job = pair_with("");
  const ReplicaFailed first = job.failure_of("w-0", 7);
  job.wait(1ms);
  job.fail("w-1");
  job.apply(first);
  job.end("w-0");
  EXPECT_EQ(job.reason(), "w-0 exited with code 7");
}

TEST(Gang, AReplicaThatEndsWithoutAWordIsLost) {
  Story job = pair_with("");
  EXPECT_EQ(job.end("w-0"), "stop w-1#1");
  EXPECT_EQ(job.cause(), "node-lost");
}

TEST(Gang, APreemptedJobWaitsAgainAndSpendsNoRetry) {
  Story job = pair_with("");
  EXPECT_EQ(job.apply(SuspendRequested{"preempted", true}), "stop w-0#1, stop w-1#1");
  job.fail("w-0", 143);
  EXPECT_EQ(job.phase(), "Running");
  job.succeed("w-1");
  EXPECT_EQ(job.phase(), "Queued");
  EXPECT_EQ(job.reason(), "preempted");
  EXPECT_EQ(job.admit(), "open 2, start w-0#2, start w-1#2");
  EXPECT_EQ(job.reason(), "");
}

TEST(Gang, ASuspensionOutranksAPreemptionAndACancelBoth) {
  Story job = pair_with("");
  job.apply(SuspendRequested{"preempted", true});
  EXPECT_EQ(job.apply(SuspendRequested{"asked"}), "");
  job.end("w-0");
  Story cancelled = job;
  job.end("w-1");
  EXPECT_EQ(job.phase(), "Suspended");
  job.apply(ResumeRequested{});
  EXPECT_EQ(job.phase(), "Queued");

  cancelled.apply(CancelRequested{"enough"});
  cancelled.end("w-1");
  EXPECT_EQ(cancelled.phase(), "Cancelled");
}

TEST(Gang, ItsTimeoutStandsStillWhileItsClusterHasNoRoom) {
  Story job("timeout: 60\nroles: {w: {}}");
  job.admit();
  job.apply(Delayed{"w-0 cannot be scheduled", true});
  EXPECT_EQ(job.wait(1h), "");
  job.start("w-0");
  EXPECT_EQ(job.wait(59s), "");
  EXPECT_EQ(job.wait(1s), "stop w-0#1");
}

TEST(Gang, ItsTimeoutStandsStillWhileItIsSuspended) {
  Story job = running("timeout: 60\nroles: {w: {}}");
  job.wait(40s);
  job.apply(SuspendRequested{"asked"});
  job.end("w-0");
  job.wait(1h);
  job.run();
  EXPECT_EQ(job.wait(19s), "");
  EXPECT_EQ(job.wait(1s), "stop w-0#2");
  EXPECT_EQ(job.cause(), "timeout");
}

TEST(Gang, EndsAtOnceWhenItsSupervisorIsLost) {
  Story job = pair_with("retries: 3");
  EXPECT_EQ(job.apply(SupervisorLost{}), "");
  EXPECT_EQ(job.phase(), "Failed");
}

TEST(Retries, RestartTheWholeGangOnceAllOfItHasEnded) {
  Story job = pair_with("retries: 1");
  const ReplicaFailed stale = job.failure_of("w-1", 9);
  EXPECT_EQ(job.fail("w-0"), "stop w-0#1, stop w-1#1");
  EXPECT_EQ(job.phase(), "Restarting");
  EXPECT_EQ(job.last_announcement(), "w-0 exited with code 1; restarting the job (retry 1 of 1)");
  EXPECT_EQ(job.fail("w-1", 143), "open 2, start w-0#2, start w-1#2");
  EXPECT_EQ(job.apply(stale), "");
  EXPECT_EQ(job.wait(1h), "");

  job.fail("w-1", 2);
  job.end("w-0");
  EXPECT_EQ(job.phase(), "Failed");
  EXPECT_EQ(job.reason(), "w-1 exited with code 2; no retries are left");
}

TEST(Retries, BackOffByDoublingUpToACeiling) {
  Story job = running("retries: {max: unlimited, backoff: 1s}\nroles: {w: {}}");
  EXPECT_CONTAINS(job.fail("w-0"), "start w-0#2");
  for (const Duration delay : {1s, 2s, 4s, 8s, 16s, 32s, 32s}) {
    job.fail("w-0");
    EXPECT_EQ(job.wait(delay - 1us), "");
    EXPECT_CONTAINS(job.wait(1us), "start w-0");
  }
}

TEST(Retries, BackoffStartsOverAfterAHealthyRun) {
  Story job = running("retries: 5\nroles: {w: {}}");
  job.fail("w-0");
  job.start("w-0");
  job.wait(1min);
  EXPECT_CONTAINS(job.fail("w-0"), "start w-0#3");
}

TEST(Retries, OfReplicaScopeLeaveThePeersAloneAndShareOneBudget) {
  Story job = pair_with("retries: {max: 2, scope: replica}");
  EXPECT_EQ(job.fail("w-0"), "stop w-0#1, start w-0#2");
  EXPECT_EQ(job.fail("w-1"), "stop w-1#1, start w-1#2");
  EXPECT_EQ(job.phase(), "Running");
  EXPECT_EQ(job.fail("w-1"), "stop w-1#2, stop w-0#2");
}

TEST(Retries, CoverOnlyTheListedCodesWithSignalsAbove128) {
  Story job = running("retries: {max: 5, onExitCodes: [128-255]}\nroles: {w: {}}");
  job.apply(ReplicaFailed{job.run_of("w-0"), {.cause = Cause::kSignal, .signal = 9}});
  EXPECT_EQ(job.end("w-0"), "open 2, start w-0#2");
  job.fail("w-0", 127);
  EXPECT_EQ(job.phase(), "Failed");
  EXPECT_CONTAINS(job.reason(), "onExitCodes does not list that code");
}

TEST(Retries, ForInfrastructurePayOnlyForLostReplicas) {
  const std::string spec = "retries: {infrastructure: 1}\nroles: {w: {}}";
  Story lost = running(spec);
  EXPECT_EQ(lost.end("w-0"), "open 2, start w-0#2");
  lost.end("w-0");
  EXPECT_EQ(lost.phase(), "Failed");

  Story crashed = running(spec);
  crashed.fail("w-0");
  EXPECT_EQ(crashed.phase(), "Failed");
}

TEST(Timeout, RunsOverAllAttemptsButNotInTheQueue) {
  Story job("timeout: 1m\nretries: 5\nroles: {w: {}}");
  job.wait(1h);
  job.run();
  job.wait(40s);
  job.fail("w-0");
  EXPECT_EQ(job.wait(19s), "");
  EXPECT_EQ(job.wait(1s), "stop w-0#2");
  job.succeed("w-0");
  EXPECT_EQ(job.phase(), "Failed");
  EXPECT_EQ(job.cause(), "timeout");
}

TEST(StartTimeout, BeginsAnewWithEachAttempt) {
  Story job("startTimeout: 30\nretries: 1\nroles: {w: {}}");
  job.admit();
  job.wait(20s);
  job.fail("w-0");
  EXPECT_EQ(job.wait(29s), "");
  EXPECT_EQ(job.wait(1s), "stop w-0#2");
  EXPECT_EQ(job.reason(), "1 replica had not started within the startTimeout of 30s");
}

TEST(StartTimeout, SparesAJobThatHasStarted) {
  EXPECT_EQ(pair_with("startTimeout: 30").wait(1h), "");
}

TEST(Cancel, EndsAQueuedJobAtOnce) {
  Story job("");
  job.apply(CancelRequested{"no need"});
  EXPECT_EQ(job.phase(), "Cancelled");
  EXPECT_EQ(job.admit(), "");
}

TEST(Cancel, AskedAgainWithoutGraceKills) {
  Story job = pair_with("");
  EXPECT_EQ(job.apply(CancelRequested{"first"}), "stop w-0#1, stop w-1#1");
  job.succeed("w-0");
  EXPECT_EQ(job.apply(CancelRequested{"second", 0s}), "kill w-1#1");
  job.fail("w-1", 137);
  EXPECT_EQ(job.phase(), "Cancelled");
  EXPECT_EQ(job.reason(), "first");
}

TEST(Cancel, CallsOffARestart) {
  Story job = pair_with("retries: 1");
  job.fail("w-0");
  job.apply(CancelRequested{});
  EXPECT_EQ(job.end("w-1"), "");
  EXPECT_EQ(job.phase(), "Cancelled");
}

TEST(Cancel, DoesNotHideAFailure) {
  Story job = pair_with("");
  job.fail("w-0");
  job.apply(CancelRequested{});
  job.end("w-1");
  EXPECT_EQ(job.phase(), "Failed");
}

TEST(DependsOn, HoldsARoleUntilAllOfTheOtherHaveGotThere) {
  Story job(
      "roles: {c: {dependsOn: {b: succeeded}}, b: {dependsOn: {a: started}}, a: {replicas: 2}}");
  EXPECT_EQ(job.admit(), "open 1, start a-0#1, start a-1#1");
  EXPECT_EQ(job.start("a-0"), "");
  EXPECT_EQ(job.start("a-1"), "start b-0#1");
  EXPECT_EQ(job.start("b-0"), "");
  EXPECT_EQ(job.succeed("b-0"), "start c-0#1");
}

TEST(DependsOn, WaitsForReadinessInEachAttemptAndWithinTheStartTimeout) {
  Story job("retries: 1\nstartTimeout: 1m\nroles: {a: {}, b: {dependsOn: {a: ready}}}");
  job.admit();
  EXPECT_EQ(job.start("a-0"), "");
  EXPECT_EQ(job.apply(ReplicaObserved{.run = job.run_of("a-0"), .is_ready = true}), "start b-0#1");
  job.start("b-0");
  job.fail("b-0");
  EXPECT_EQ(job.end("a-0"), "open 2, start a-0#2");
  EXPECT_EQ(job.start("a-0"), "");
  job.wait(std::chrono::minutes(1));
  EXPECT_EQ(job.reason(),
            "it had not started within the startTimeout of 1m: role a does not listen on any TCP "
            "port yet");
}

TEST(DependsOn, HoldsAgainInEachAttempt) {
  Story job = running("retries: 1\nroles: {a: {}, b: {dependsOn: {a: succeeded}}}");
  job.succeed("a-0");
  EXPECT_EQ(job.fail("b-0"), "stop b-0#1, open 2, start a-0#2");
}

TEST(DependsOn, FailsTheJobWhenItCanNeverBeMet) {
  Story job = running(
      "rules: [{when: failed, then: ignore}]\nroles: {a: {}, b: {dependsOn: {a: succeeded}}}");
  job.fail("a-0");
  EXPECT_EQ(job.phase(), "Failed");
  EXPECT_CONTAINS(job.reason(), "role b cannot start, because role a never succeeded");
}

constexpr const char* kAllCompletions =
    "roles: {w: {}, ps: {completion: service}, eval: {completion: finish}}";

TEST(Completion, ServicesStopOnceTheFinishersHaveEnded) {
  Story job = running(kAllCompletions);
  EXPECT_EQ(job.succeed("w-0"), "");
  EXPECT_EQ(job.succeed("eval-0"), "stop ps-0#1, stop eval-0#1");
  job.fail("ps-0", 143);
  EXPECT_EQ(job.phase(), "Succeeded");
}

TEST(Completion, FinishersGetTheGracePeriodAndNoMore) {
  Story job = running(kAllCompletions);
  job.succeed("w-0");
  EXPECT_EQ(job.wait(9s), "");
  EXPECT_EQ(job.wait(1s), "stop ps-0#1, stop eval-0#1");
}

TEST(Completion, AFailureCountsBeforeSuccessButNotAfter) {
  Story before = running(kAllCompletions);
  before.fail("ps-0");
  EXPECT_EQ(before.cause(), "exit");

  Story after = running(kAllCompletions);
  after.succeed("w-0");
  after.fail("eval-0");
  after.end("ps-0");
  EXPECT_EQ(after.phase(), "Succeeded");
}

TEST(Success, MinSucceededAndAtLeastAreJudgedOnceAllHaveEnded) {
  for (const auto& [spec, phase] :
       {std::pair{"roles: {w: {replicas: 2, minSucceeded: 1}}", "Succeeded"},
        {"roles: {w: {replicas: 2}}", "Failed"},
        {"roles: {w: {replicas: 2, minSucceeded: 0}}\nsuccess: {atLeast: 2}", "Failed"}}) {
    Story job = running(std::string("rules: [{when: failed, then: ignore}]\n") + spec);
    job.succeed("w-0");
    EXPECT_EQ(job.phase(), "Running");
    job.fail("w-1");
    EXPECT_EQ(job.phase(), phase) << spec;
  }
}

TEST(Success, AfterEnoughReplicasStopsTheRest) {
  Story job = pair_with("success: {after: 1}");
  EXPECT_CONTAINS(job.succeed("w-1"), "stop w-0#1");
  job.end("w-0");
  EXPECT_EQ(job.phase(), "Succeeded");
}

TEST(Rules, EachActionAnswersAFailure) {
  for (const auto& [action, effects, phase] :
       {std::tuple{"fail", "stop a-0#1, stop a-1#1, stop b-0#1", "Failed"},
        {"cancel", "stop a-0#1, stop a-1#1, stop b-0#1", "Cancelled"},
        {"succeed", "stop a-0#1, stop a-1#1, stop b-0#1", "Succeeded"},
        {"restartJob", "stop a-0#1, stop a-1#1, stop b-0#1", "Starting"},
        {"ignore", "stop a-0#1", "Failed"}}) {
    Story job =
        running("retries: 1\nroles: {a: {replicas: 2}, b: {}}\nrules: [{when: failed, then: " +
                std::string(action) + "}]");
    EXPECT_EQ(job.fail("a-0"), effects) << action;
    job.succeed("a-1");
    job.succeed("b-0");
    EXPECT_EQ(job.phase(), phase) << action;
  }
}

TEST(Rules, RestartRoleSparesOtherRoles) {
  Story job = running(
      "retries: 1\nroles: {a: {replicas: 2}, b: {}}\nrules: [{when: failed, then: restartRole}]");
  EXPECT_EQ(job.apply(job.failure_of("a-0", 1)), "stop a-0#1, stop a-1#1");
  const std::string first = job.end("a-0");
  const std::string both = first + job.end("a-1");
  EXPECT_CONTAINS(both, "start a-0#2");
  EXPECT_CONTAINS(both, "start a-1#2");
  EXPECT_EQ(job.state().retries_used, 1);
}

TEST(Rules, TheRolesComeBeforeTheJobsAndMatchOnCodeAndReplica) {
  Story job = running(R"(
rules: [{when: failed, then: restartReplica, max: 9}]
roles: {w: {replicas: 2, rules: [{when: failed, exitCodes: [3], replica: 1, then: cancel}]}})");
  EXPECT_EQ(job.fail("w-0", 3), "stop w-0#1, start w-0#2");
  EXPECT_EQ(job.fail("w-1", 4), "stop w-1#1, start w-1#2");
  job.fail("w-1", 3);
  job.end("w-0");
  EXPECT_EQ(job.phase(), "Cancelled");
}

TEST(Rules, WithTheirOwnAllowanceSpendItBeforeRetries) {
  Story job = pair_with("retries: 1\nrules: [{when: lost, then: restartReplica, max: 1}]");
  EXPECT_EQ(job.end("w-0"), "start w-0#2");
  EXPECT_EQ(job.state().retries_used, 0);
  job.end("w-1");
  EXPECT_EQ(job.end("w-0"), "open 3, start w-0#3, start w-1#3");
}

TEST(Rules, OneReplicasSuccessCanEndTheJob) {
  Story job = pair_with("rules: [{when: succeeded, replica: 0, then: succeed}]");
  job.succeed("w-0");
  job.end("w-1");
  EXPECT_EQ(job.phase(), "Succeeded");
}

TEST(Rules, RoleSucceededWaitsForEveryReplica) {
  Story job =
      running("roles: {w: {replicas: 2, rules: [{when: roleSucceeded, then: succeed}]}, ps: {}}");
  EXPECT_EQ(job.succeed("w-0"), "");
  EXPECT_CONTAINS(job.succeed("w-1"), "stop ps-0#1");
}

TEST(Rules, PendingFiresOnlyForAReplicaThatHasNotStarted) {
  Story job(
      "roles: {w: {replicas: 2}}\nrules: [{when: pending, after: 1m, then: restartReplica, max: "
      "1}]");
  job.admit();
  job.start("w-0");
  EXPECT_EQ(job.wait(59s), "");
  EXPECT_EQ(job.wait(1s), "stop w-1#1");
  EXPECT_EQ(job.end("w-1"), "start w-1#2");
}

TEST(Rules, ADelayIsCalledOffIfALostReplicaComesBack) {
  Story job = pair_with("rules: [{when: lost, after: 1m, then: fail}]");
  EXPECT_EQ(job.end("w-0"), "start w-0#2");
  job.start("w-0");
  EXPECT_EQ(job.wait(1h), "");
  job.end("w-1");
  EXPECT_EQ(job.wait(1min), "stop w-0#2, stop w-1#2");
}

TEST(Rules, ADelayedRestartKeepsTheJobAliveWithNothingRunning) {
  Story job =
      running("roles: {w: {}}\nrules: [{when: failed, after: 1m, then: restartJob, max: 1}]");
  job.fail("w-0");
  EXPECT_EQ(job.wait(1min), "open 2, start w-0#2");
}

TEST(Rules, DelayedRestartsCannotOverdrawTheirAllowance) {
  Story job = pair_with("rules: [{when: failed, after: 1m, then: restartReplica, max: 1}]");
  job.fail("w-0");
  job.wait(1s);
  job.fail("w-1", 5);
  EXPECT_EQ(job.wait(1min), "start w-0#2, stop w-0#2");
  EXPECT_EQ(job.reason(), "w-1 exited with code 5");
}

}  // namespace
}  // namespace covey::testing
