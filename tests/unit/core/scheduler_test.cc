#include "core/scheduler/scheduler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace covey::scheduler_test {
namespace {

using namespace std::chrono_literals;
using Tickets = std::vector<Ticket>;

Amount gpus(int64_t count) { return {.gpus = count}; }
Amount cpus(int64_t count) { return {.cpu_millis = count * 1000}; }

// Plays the server's part. Nothing is decided until step().
class Pool {
 public:
  explicit Pool(const std::vector<Amount>& nodes, Policy policy = Policy::kFair)
      : scheduler(nodes, policy) {
    for (const char* name : {"a", "b", "c"}) scheduler.set_queue({.name = name});
  }

  Ticket submit(Amount each, Claim claim = {}, int replicas = 1) {
    claim.ticket = std::ssize(claims) + 1;
    claim.submitted = now;
    claim.parts.push_back({each, replicas});
    if (claim.queue.empty()) claim.queue = "a";
    scheduler.enqueue(claims[claim.ticket] = claim);
    return claim.ticket;
  }

  Tickets submit_many(int count, Amount each, const Claim& claim = {}) {
    Tickets tickets;
    for (int i = 0; i < count; ++i) tickets.push_back(submit(each, claim));
    return tickets;
  }

  Ticket run(Amount each, const Claim& claim = {}, int replicas = 1) {
    const Ticket ticket = submit(each, claim, replicas);
    EXPECT_EQ(step(), Tickets{ticket});
    now += 1s;
    return ticket;
  }

  // Returns the jobs that started.
  Tickets step() {
    Tickets started;
    for (const Decision& decision : scheduler.schedule(now)) {
      if (const auto* start = std::get_if<StartJob>(&decision)) {
        EXPECT_TRUE(running.emplace(start->ticket, Run{start->nodes, now}).second);
        started.push_back(start->ticket);
      } else {
        const auto& preempt = std::get<PreemptJob>(decision);
        EXPECT_TRUE(running.contains(preempt.ticket));
        EXPECT_EQ(std::ranges::count(started, preempt.ticket), 0);
        EXPECT_TRUE(leaving.emplace(preempt.ticket, preempt).second);
      }
    }
    return started;
  }

  Tickets victims() const {
    Tickets tickets;
    for (const auto& [ticket, preempt] : leaving) tickets.push_back(ticket);
    return tickets;
  }

  // The job's processes are gone. A victim waits again.
  void release(Ticket ticket) {
    scheduler.remove(ticket);
    if (leaving.erase(ticket) > 0) {
      claims[ticket].served += now - running.at(ticket).since;
      scheduler.enqueue(claims[ticket]);
    }
    running.erase(ticket);
  }

  Tickets end(Ticket ticket) {
    release(ticket);
    return step();
  }

  Explanation why(Ticket ticket) const { return scheduler.explain(ticket, now); }

  struct Run {
    std::vector<int> nodes;
    Instant since;
  };
  Scheduler scheduler;
  Instant now{1000h};
  std::map<Ticket, Claim> claims;
  std::map<Ticket, Run> running;
  std::map<Ticket, PreemptJob> leaving;
};

TEST(Amounts, AreDescribedWithoutWhatIsZeroOrBoundless) {
  EXPECT_EQ(describe({2000, int64_t{4} << 30, 1}), "2 CPUs, 4Gi of memory and 1 GPU");
  EXPECT_EQ(describe({500, kNoCeiling, 10}), "0.5 CPUs and 10 GPUs");
  EXPECT_EQ(describe(kBoundless), "nothing");
}

TEST(Gangs, HoldNothingUntilEveryReplicaFits) {
  Pool pool({gpus(8), gpus(8)});
  const Ticket small = pool.run(gpus(1));
  const Ticket gang = pool.submit(gpus(8), {}, 2);
  EXPECT_EQ(pool.step(), Tickets{});
  EXPECT_EQ(pool.scheduler.usage("a").used, gpus(1));
  EXPECT_EQ(pool.end(small), Tickets{gang});
  EXPECT_EQ(pool.running.at(gang).nodes, (std::vector{0, 1}));
}

TEST(Gangs, GoOnTheFullestNodesThatHaveRoom) {
  Pool pool({gpus(8), gpus(4), gpus(2)});
  EXPECT_EQ(pool.running.at(pool.run(gpus(3))).nodes, std::vector{1});
  const Ticket mixed = pool.run(gpus(8), {.parts = {{gpus(1), 2}}});
  EXPECT_EQ(pool.running.at(mixed).nodes, (std::vector{1, 2, 0}));
}

TEST(Refusals, NameWhatCanNeverBeHad) {
  Pool pool({gpus(4), gpus(4)});
  pool.scheduler.set_queue({.name = "b", .ceiling = gpus(2)});
  const auto refusal = [&](const char* queue, Part part) {
    return pool.scheduler.refusal({.queue = queue, .parts = {part}}).value_or("none");
  };
  EXPECT_EQ(refusal("a", {gpus(4), 2}), "none");
  EXPECT_EQ(refusal("a", {gpus(3), 3}), "it needs 9 GPUs, and the capacity is 8 GPUs");
  EXPECT_EQ(refusal("b", {gpus(3)}), "it needs 3 GPUs, and the ceiling of queue b is 2 GPUs");
  EXPECT_EQ(refusal("a", {gpus(5)}), "it needs 5 GPUs, and its replicas do not fit on the 2 nodes");
  EXPECT_NE(refusal("a", {gpus(int64_t{1} << 62), 4}), "none");
}

TEST(Fifo, LetsNothingPassAndPreemptsNothing) {
  Pool pool({gpus(4) + cpus(4)}, Policy::kFifo);
  const Ticket first = pool.run(gpus(2));
  const Ticket large = pool.submit(gpus(4));
  const Ticket urgent = pool.submit(cpus(1), {.queue = "b", .priority = 9});
  EXPECT_EQ(pool.step(), Tickets{});
  EXPECT_EQ(pool.victims(), Tickets{});
  EXPECT_EQ(pool.why(urgent).obstacle, Obstacle::kBehind);
  EXPECT_EQ(pool.end(first), (Tickets{large, urgent}));
}

TEST(Order, IsByPriorityAndThenBySubmission) {
  Pool pool({gpus(8)});
  pool.submit(gpus(1));
  pool.submit(gpus(2));
  pool.submit(gpus(1));
  pool.submit(gpus(1), {.priority = 1});
  EXPECT_EQ(pool.step(), (Tickets{4, 1, 2, 3}));
}

TEST(Reservations, KeepSmallJobsFromOvertakingALargeOne) {
  Pool pool({gpus(4)});
  const Ticket first = pool.run(gpus(1));
  const Ticket large = pool.submit(gpus(4));
  const Ticket small = pool.submit(gpus(1));
  EXPECT_EQ(pool.step(), Tickets{});
  EXPECT_EQ(pool.why(large).text, "it needs 4 GPUs with 3 GPUs free, so it is short of 1 GPU");
  EXPECT_EQ(pool.why(large).lacking, gpus(1));
  EXPECT_EQ(pool.why(small).obstacle, Obstacle::kReservation);
  EXPECT_EQ(pool.why(small).reserved_for, large);
  EXPECT_EQ(pool.why(small).ahead, Tickets{large});
  EXPECT_EQ(pool.end(first), Tickets{large});
}

TEST(Reservations, OutlastAnotherQueuesFallingShare) {
  Pool pool({gpus(8)});
  pool.run(gpus(2));
  const Tickets stream = pool.submit_many(50, gpus(1), {.queue = "b"});
  ASSERT_EQ(pool.step().size(), 6U);
  const Ticket large = pool.submit(gpus(6));
  for (int i = 0; i < 5; ++i) EXPECT_EQ(pool.end(stream[i]), Tickets{});
  EXPECT_EQ(pool.end(stream[5]), Tickets{large});
}

TEST(Backfill, UsesWhatTheHeadWillNotNeed) {
  Pool pool({gpus(4) + cpus(8)});
  pool.run(gpus(1) + cpus(4));
  pool.submit_many(1000, gpus(4) + cpus(6));
  const Tickets cpu_only = pool.submit_many(3, cpus(1));
  EXPECT_EQ(pool.step(), (Tickets{cpu_only[0], cpu_only[1]}));
}

TEST(Backfill, UsesNodesThatTheHeadCannot) {
  Pool pool({gpus(8), gpus(2)});
  pool.run(gpus(3));
  pool.submit(gpus(8));
  EXPECT_EQ(pool.running.at(pool.run(gpus(2))).nodes, std::vector{1});
}

TEST(Backfill, TakesAJobThatEndsBeforeTheHeadCouldStart) {
  Pool pool({gpus(4)});
  pool.run(gpus(2), {.time_limit = 1h});
  pool.submit(gpus(4));
  pool.submit(gpus(1), {.time_limit = 2h});
  const Ticket brief = pool.submit(gpus(1), {.time_limit = 30min});
  EXPECT_EQ(pool.step(), Tickets{brief});
}

TEST(Backfill, TrustsNoTimeLimitIfTheHeadCouldStartAtAnyMoment) {
  Pool pool({gpus(4)});
  pool.run(gpus(2));
  pool.submit(gpus(4));
  pool.submit(gpus(1), {.time_limit = 1min});
  EXPECT_EQ(pool.step(), Tickets{});
}

TEST(FairShare, GivesStartsInProportionToWeightHoweverFewTheSlots) {
  for (const int slots : {1, 2, 3, 4, 5, 8}) {
    Pool pool({gpus(slots)});
    pool.scheduler.set_queue({.name = "b", .weight = 3});
    pool.submit_many(100, gpus(1));
    pool.submit_many(100, gpus(1), {.queue = "b"});
    Tickets started = pool.step();
    for (size_t i = 0; started.size() < 80; ++i) started.push_back(pool.end(started[i]).at(0));
    const auto of_a = std::ranges::count_if(started, [](Ticket ticket) { return ticket <= 100; });
    EXPECT_NEAR(static_cast<double>(of_a), 20, 2) << slots << " slots";
  }
}

TEST(FairShare, IsNotUpsetByAQueueThatItsCeilingHolds) {
  Pool pool({gpus(1) + cpus(100)});
  pool.scheduler.set_queue({.name = "b", .weight = 3});
  pool.scheduler.set_queue({.name = "c", .ceiling = cpus(1)});
  pool.run(cpus(1), {.queue = "c"});
  pool.submit(cpus(1), {.queue = "c"});
  pool.submit_many(100, gpus(1));
  pool.submit_many(100, gpus(1), {.queue = "b"});
  Ticket last = pool.step().at(0);
  for (int i = 1; i < 80; ++i) last = pool.end(last).at(0);
  EXPECT_EQ(pool.scheduler.usage("a").waiting, 80);
}

TEST(FairShare, EvensOutEachQueuesDominantResource) {
  Pool pool({Amount{.cpu_millis = 9000, .memory_bytes = 18}});
  pool.submit_many(9, {.cpu_millis = 1000, .memory_bytes = 4});
  pool.submit_many(9, {.cpu_millis = 3000, .memory_bytes = 1}, {.queue = "b"});
  pool.step();
  EXPECT_EQ(pool.scheduler.usage("a").running, 3);
  EXPECT_EQ(pool.scheduler.usage("b").running, 2);
}

TEST(FairShare, PreemptsNobodyForANewArrival) {
  Pool pool({gpus(2)});
  pool.run(gpus(1));
  pool.run(gpus(1));
  pool.submit_many(20, gpus(1), {.queue = "b"});
  pool.now += 2h;
  EXPECT_EQ(pool.step(), Tickets{});
  EXPECT_EQ(pool.victims(), Tickets{});
}

TEST(Guarantees, AreTakenBackFromTheYoungestBorrowers) {
  Pool pool({gpus(4)});
  pool.scheduler.set_queue({.name = "b", .guarantee = gpus(2)});
  for (int i = 0; i < 4; ++i) pool.run(gpus(1), {.priority = 5});
  const Tickets owners = pool.submit_many(3, gpus(1), {.queue = "b"});
  EXPECT_EQ(pool.step(), Tickets{});
  EXPECT_EQ(pool.victims(), (Tickets{3, 4}));
  EXPECT_EQ(pool.leaving.at(4).reason, "queue b takes back its guarantee");
  EXPECT_EQ(pool.end(3), Tickets{owners[1]});
  EXPECT_EQ(pool.end(4), Tickets{owners[0]});
  EXPECT_EQ(pool.victims(), Tickets{});
}

TEST(Guarantees, AreNotBrokenToHonourAnother) {
  Pool pool({gpus(4)});
  pool.scheduler.set_queue({.name = "a", .guarantee = gpus(2)});
  pool.scheduler.set_queue({.name = "b", .guarantee = gpus(2)});
  pool.run(gpus(3));
  pool.submit(gpus(2), {.queue = "b", .priority = 9});
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{});
}

TEST(Guarantees, OfUnusedCpusDoNotShieldBorrowedGpus) {
  Pool pool({gpus(2) + cpus(16)});
  for (const char* name : {"a", "b"}) {
    pool.scheduler.set_queue({.name = name, .guarantee = gpus(1) + cpus(8)});
  }
  pool.run(gpus(1) + cpus(1));
  const Ticket borrower = pool.run(gpus(1) + cpus(1));
  pool.submit(gpus(1) + cpus(1), {.queue = "b"});
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{borrower});
}

TEST(Preemption, KeepsWhatIsFreedForTheJobItWasFreedFor) {
  Pool pool({gpus(4)});
  const Ticket first = pool.run(gpus(2));
  const Ticket second = pool.run(gpus(1));
  const Ticket urgent = pool.submit(gpus(4), {.priority = 1});
  pool.step();
  pool.submit(gpus(1), {.queue = "b"});
  EXPECT_EQ(pool.step(), Tickets{});
  EXPECT_EQ(pool.leaving.at(first).in_favour_of, urgent);
  EXPECT_EQ(pool.why(urgent).obstacle, Obstacle::kPreempting);
  EXPECT_EQ(pool.end(first), Tickets{});
  EXPECT_EQ(pool.end(second), Tickets{urgent});
  EXPECT_EQ(pool.end(urgent).size(), 3U);
}

TEST(Preemption, StopsOneLargeJobRatherThanSeveralSmall) {
  Pool pool({gpus(4)});
  const Ticket large = pool.run(gpus(2));
  pool.run(gpus(1));
  pool.run(gpus(1));
  pool.submit(gpus(2), {.priority = 1});
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{large});
}

TEST(Preemption, TakesBackLoansOfAnyQueueBeforeItStopsAJob) {
  Pool pool({gpus(8)});
  pool.run(gpus(1));
  const Claim loan{.priority = std::numeric_limits<int>::min(), .is_loan = true};
  for (int i = 0; i < 3; ++i) pool.run(gpus(1), loan);
  pool.run(gpus(4), {.queue = "b"});
  pool.submit(gpus(2), {.queue = "b", .priority = 1});
  pool.step();
  EXPECT_EQ(pool.victims(), (Tickets{3, 4}));
}

TEST(Preemption, StopsNobodyUnlessThatLetsTheJobStart) {
  Pool pool({gpus(4)});
  pool.run(gpus(2));
  pool.run(gpus(2), {.priority = 5});
  pool.submit(gpus(3), {.priority = 5});
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{});
}

TEST(Preemption, ReachesAnotherQueueOnlyDownToItsFairShare) {
  Pool pool({gpus(4)});
  for (int i = 0; i < 4; ++i) pool.run(gpus(1));
  pool.submit_many(4, gpus(1), {.queue = "b", .priority = 1});
  pool.step();
  EXPECT_EQ(pool.victims(), (Tickets{3, 4}));
}

TEST(Preemption, FreesThePromiseOfACancelledJob) {
  Pool pool({gpus(2)});
  const Ticket victim = pool.run(gpus(2));
  const Ticket urgent = pool.submit(gpus(2), {.priority = 1});
  pool.step();
  EXPECT_EQ(pool.end(urgent), Tickets{});
  EXPECT_EQ(pool.end(victim), Tickets{victim});
}

TEST(Preemption, ForAPriorityLeavesAJobThatCannotResume) {
  Pool pool({gpus(2)});
  const Ticket saves = pool.run(gpus(1));
  pool.run(gpus(1), {.resumable = false});
  pool.submit_many(2, gpus(1), {.priority = 9});
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{saves});
}

TEST(Guarantees, StopJobsThatCannotResumeLastAndAsFewAsWillDo) {
  const auto victims_for = [](int wanted) {
    Pool pool({gpus(5)});
    pool.scheduler.set_queue({.name = "b", .guarantee = gpus(5)});
    pool.run(gpus(1), {.priority = 9});
    pool.run(gpus(1), {.priority = 9});
    pool.run(gpus(2), {.resumable = false});
    pool.run(gpus(1), {.resumable = false});
    pool.submit(gpus(wanted), {.queue = "b"});
    pool.step();
    return pool.victims();
  };
  EXPECT_EQ(victims_for(2), (Tickets{1, 2}));
  EXPECT_EQ(victims_for(3), (Tickets{1, 2, 4}));
  EXPECT_EQ(victims_for(4), (Tickets{1, 2, 3}));
}

TEST(Owners, TakeTurnsOnOneGpuHoweverLongOneHasWaited) {
  Pool pool({gpus(1)});
  const Tickets many = pool.submit_many(12, gpus(1), {.owner = "ann", .resumable = false});
  ASSERT_EQ(pool.step(), Tickets{many[0]});
  pool.now += 100h;
  const Tickets few = pool.submit_many(2, gpus(1), {.time_limit = 1h, .owner = "bo"});
  EXPECT_EQ(pool.why(few[0]).ahead, Tickets{});
  EXPECT_EQ(pool.why(few[1]).ahead_count, 2);
  EXPECT_EQ(pool.end(many[0]), Tickets{few[0]});
  EXPECT_EQ(pool.end(few[0]), Tickets{many[1]});
  EXPECT_EQ(pool.end(many[1]), Tickets{few[1]});
}

TEST(Owners, GetEqualSharesWhateverTheirJobsSizesAndPriorities) {
  Pool pool({gpus(8)});
  const Tickets large = pool.submit_many(8, gpus(2), {.priority = 9, .owner = "ann"});
  const Tickets small = pool.submit_many(8, gpus(1), {.owner = "bo"});
  Tickets started = pool.step();
  std::ranges::sort(started);
  EXPECT_EQ(started, (Tickets{large[0], large[1], small[0], small[1], small[2], small[3]}));
}

TEST(Owners, CannotStarveALargeJobWithSmallOnes) {
  Pool pool({gpus(8)});
  pool.run(gpus(2), {.owner = "ann"});
  const Tickets stream = pool.submit_many(50, gpus(1), {.owner = "bo"});
  ASSERT_EQ(pool.step().size(), 6U);
  const Ticket large = pool.submit(gpus(6), {.owner = "ann"});
  for (int i = 0; i < 5; ++i) EXPECT_EQ(pool.end(stream[i]), Tickets{});
  EXPECT_EQ(pool.end(stream[5]), Tickets{large});
}

TEST(Owners, ArePreemptedForAnothersPriorityOnlyWhereBothQueuesAllowIt) {
  const auto is_preempted = [](const std::string& allowing, const std::string& queue) {
    Pool pool({gpus(2)});
    for (const char name : allowing)
      pool.scheduler.set_queue({.name = {name}, .priority_scope = PriorityScope::kAll});
    for (int i = 0; i < 2; ++i) pool.run(gpus(1), {.owner = "ann"});
    pool.submit(gpus(1), {.queue = queue, .priority = 1, .owner = "bo"});
    pool.step();
    return !pool.victims().empty();
  };
  EXPECT_FALSE(is_preempted("", "a"));
  EXPECT_TRUE(is_preempted("a", "a"));
  EXPECT_FALSE(is_preempted("a", "b"));
  EXPECT_FALSE(is_preempted("b", "b"));
  EXPECT_TRUE(is_preempted("ab", "b"));
}

TEST(Owners, ReplaceTheirOwnJobsButTakeNothingThatAnotherWaitsFor) {
  Pool pool({gpus(4)});
  const Ticket own = pool.run(gpus(3), {.owner = "ann"});
  pool.submit(gpus(4), {.owner = "bo"});
  const Ticket larger = pool.submit(gpus(4), {.priority = 1, .owner = "ann"});
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{});
  pool.release(larger);
  pool.submit(gpus(3), {.priority = 1, .owner = "ann"});
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{own});
}

TEST(Owners, CannotTurnAGuaranteeOnOthersWithAPriority) {
  Pool pool({gpus(3)});
  pool.scheduler.set_queue({.name = "b", .guarantee = gpus(1)});
  pool.run(gpus(1), {.owner = "bo"});
  const Ticket lesser = pool.run(gpus(1), {.priority = 8, .owner = "ann"});
  pool.run(gpus(1), {.priority = 9, .owner = "ann"});
  pool.submit(gpus(1), {.queue = "b"});
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{lesser});
}

TEST(Ceilings, HoldAJobWithoutBlockingOthers) {
  Pool pool({gpus(8)});
  pool.scheduler.set_queue({.name = "a", .ceiling = gpus(3)});
  pool.run(gpus(2));
  const Ticket held = pool.submit(gpus(3));
  pool.run(gpus(1));
  pool.run(gpus(5), {.queue = "b"});
  EXPECT_EQ(pool.why(held).text,
            "it needs 3 GPUs, and queue a has nothing left under its ceiling of 3 GPUs");
}

TEST(Ceilings, KeepRoomForAJobThatTheyHaveHeldAnHour) {
  Pool pool({gpus(8)});
  pool.scheduler.set_queue({.name = "a", .ceiling = gpus(3)});
  const Ticket first = pool.run(gpus(1));
  const Ticket held = pool.submit(gpus(3));
  pool.now += 1h;
  const Ticket small = pool.submit(gpus(1));
  EXPECT_EQ(pool.step(), Tickets{});
  EXPECT_EQ(pool.why(small).reserved_for, held);
  EXPECT_EQ(pool.end(first), Tickets{held});
}

TEST(Ceilings, ThatShrinkSetAJobAsideUntilTheyGrow) {
  Pool pool({gpus(8)});
  const Ticket large = pool.submit(gpus(4));
  pool.scheduler.set_queue({.name = "a", .ceiling = gpus(2)});
  pool.now += 2h;
  pool.run(gpus(2));
  EXPECT_EQ(pool.why(large).obstacle, Obstacle::kNeverFits);
  pool.scheduler.set_queue({.name = "a"});
  EXPECT_EQ(pool.step(), Tickets{large});
}

TEST(Sweeps, RunUpToTheirCapAndBlockNobody) {
  Pool pool({gpus(4)});
  const Tickets sweep = pool.submit_many(1000, gpus(1), {.group = 7, .parallel = 2});
  const Ticket other = pool.submit(gpus(2));
  EXPECT_EQ(pool.step(), (Tickets{sweep[0], sweep[1], other}));
  EXPECT_EQ(pool.why(sweep[4]).text, "its sweep runs at most 2 jobs at once; 2 jobs ahead of it");
  EXPECT_EQ(pool.end(sweep[1]), Tickets{sweep[2]});
}

TEST(Adoption, CountsJobsThatNoLongerFit) {
  Pool pool({gpus(2) + cpus(1)});
  pool.scheduler.adopt({.ticket = 99, .queue = "a", .parts = {{gpus(2), 2}}}, {0, 0}, pool.now);
  const Ticket waiting = pool.submit(gpus(1));
  pool.run(cpus(1));
  EXPECT_EQ(pool.end(99), Tickets{waiting});
}

TEST(Slices, EndAfterEightHoursInABacklogAndTheJobIsBackWhenOverdue) {
  Pool pool({gpus(2)});
  const Instant start = pool.now;
  const Ticket marathon = pool.run(gpus(2));
  pool.submit_many(20, gpus(1));
  pool.step();
  while (pool.victims().empty()) {
    pool.now = pool.scheduler.deadline().value();
    pool.step();
  }
  EXPECT_EQ(pool.now, start + 8h);
  EXPECT_EQ(pool.end(marathon), (Tickets{2, 3}));
  for (Ticket ticket = 2; ticket <= 19; ++ticket) EXPECT_EQ(pool.end(ticket), Tickets{ticket + 2});
  const Ticket later = pool.submit(gpus(1));
  EXPECT_EQ(pool.end(20), Tickets{later});

  pool.now += 32h;
  pool.submit(gpus(1));
  EXPECT_EQ(pool.end(21), Tickets{});
  EXPECT_EQ(pool.end(later), Tickets{marathon});
  pool.submit_many(20, gpus(1));
  pool.now += 100h;
  pool.step();
  EXPECT_EQ(pool.victims(), Tickets{});
}

TEST(Slices, SpareAJobWithAnyOfTheExemptions) {
  const auto is_sliced = [](int waiting, const Claim& claim, const QueueTerms& terms) {
    Pool pool({gpus(1)});
    pool.scheduler.set_queue(terms);
    pool.run(gpus(1), claim);
    pool.submit_many(waiting, gpus(1));
    pool.now += 20h;
    pool.step();
    return !pool.victims().empty();
  };
  EXPECT_TRUE(is_sliced(10, {}, {.name = "a"}));
  EXPECT_FALSE(is_sliced(9, {}, {.name = "a"}));
  EXPECT_FALSE(is_sliced(10, {.priority = 1}, {.name = "a"}));
  EXPECT_TRUE(is_sliced(10, {.priority = 1, .owner = "another"}, {.name = "a"}));
  EXPECT_FALSE(is_sliced(10, {.resumable = false}, {.name = "a"}));
  EXPECT_FALSE(is_sliced(10, {.time_limit = 48h}, {.name = "a"}));
  EXPECT_FALSE(is_sliced(10, {}, {.name = "a", .time_slicing = false}));
  EXPECT_FALSE(is_sliced(10, {.queue = "b"}, {.name = "b"}));  // It has no more than its share.
}

// Random submissions, ends, cancellations and leaps of time, with the invariants checked
// throughout.
class Storm {
 public:
  explicit Storm(unsigned seed)
      : random_(seed),
        nodes_(1 + below(3), gpus(4) + cpus(8)),
        pool_(nodes_, seed % 5 == 0 ? Policy::kFifo : Policy::kFair) {
    for (const char* name : {"a", "b", "c"}) {
      QueueTerms terms{name, 1.0 + below(3), gpus(below(3))};
      if (below(3) == 0) terms.ceiling.gpus = 2 + below(4);
      if (below(2) == 0) terms.priority_scope = PriorityScope::kAll;
      pool_.scheduler.set_queue(queues_[name] = terms);
    }
  }

  void run() {
    for (int i = 0; i < 150; ++i) {
      pool_.now += below(8) == 0 ? 3h : 1s;
      const int event = below(10);
      if (event < 6) submit();
      if (event >= 6 && event < 9 && !pool_.running.empty()) release_one();
      if (event == 9 && !unfinished_.empty()) cancel_one();
      step();
    }
    for (int i = 0; i < 1000 && !pool_.running.empty(); ++i) {
      release_one();
      step();
    }
    EXPECT_EQ(unfinished_, std::set<Ticket>{});
    for (const auto& [name, terms] : queues_) {
      EXPECT_EQ(pool_.scheduler.usage(name).used, Amount{});
      EXPECT_EQ(pool_.scheduler.usage(name).waiting, 0);
    }
  }

  int preemptions = 0;

 private:
  static constexpr int kParallel = 2;

  int below(size_t bound) { return static_cast<int>(random_() % bound); }

  void submit() {
    Claim claim{.queue = std::string(1, "abc"[below(3)]), .priority = below(4) == 0 ? below(3) : 0};
    if (below(4) == 0) claim.time_limit = 1h * (1 + below(6));
    claim.group = below(4) == 0 ? 1 + below(2) : 0;
    claim.parallel = kParallel;
    claim.owner = std::to_string(claim.group != 0 ? claim.group : below(3));
    claim.resumable = below(4) != 0;
    const Amount each{.cpu_millis = int64_t{1000} * below(4), .gpus = below(4)};
    const Ticket ticket = pool_.submit(each, claim, 1 + below(2));
    if (!pool_.scheduler.refusal(pool_.claims[ticket])) {
      unfinished_.insert(ticket);
      return;
    }
    EXPECT_EQ(pool_.why(ticket).obstacle, Obstacle::kNeverFits);
    pool_.release(ticket);
  }

  void release_one() {
    const Ticket ticket = std::next(pool_.running.begin(), below(pool_.running.size()))->first;
    if (!pool_.leaving.contains(ticket)) unfinished_.erase(ticket);
    pool_.release(ticket);
  }

  void cancel_one() {
    const Ticket ticket = *std::next(unfinished_.begin(), below(unfinished_.size()));
    unfinished_.erase(ticket);
    pool_.leaving.erase(ticket);
    pool_.release(ticket);
  }

  void step() {
    do {
      const auto earlier = pool_.leaving;
      for (const Ticket ticket : pool_.step()) EXPECT_TRUE(unfinished_.contains(ticket));
      check_limits();
      for (const auto& [ticket, preempt] : pool_.leaving) {
        if (!earlier.contains(ticket)) check_preemption(preempt);
      }
    } while (pool_.scheduler.deadline() == pool_.now);
  }

  void check_limits() {
    std::vector<Amount> on_node(nodes_.size());
    std::map<std::string, Amount> in_queue;
    std::map<int64_t, int> in_sweep;
    for (const auto& [ticket, run] : pool_.running) {
      const Claim& claim = pool_.claims[ticket];
      ASSERT_EQ(std::ssize(run.nodes), claim.parts[0].count);
      for (const int node : run.nodes) on_node.at(node) += claim.parts[0].each;
      in_queue[claim.queue] += claim.parts[0].each * claim.parts[0].count;
      ASSERT_TRUE(claim.group == 0 || ++in_sweep[claim.group] <= kParallel);
    }
    for (size_t i = 0; i < nodes_.size(); ++i) ASSERT_TRUE(on_node[i].fits_in(nodes_[i]));
    for (const auto& [name, terms] : queues_) {
      ASSERT_EQ(pool_.scheduler.usage(name).used, in_queue[name]);
      ASSERT_TRUE(in_queue[name].fits_in(terms.ceiling));
    }
  }

  void check_preemption(const PreemptJob& preempt) {
    ++preemptions;
    const Claim& victim = pool_.claims[preempt.ticket];
    const Claim& heir = pool_.claims[preempt.in_favour_of];
    const auto is_open = [&](const Claim& claim) {
      return queues_[claim.queue].priority_scope == PriorityScope::kAll;
    };
    const bool by_priority = victim.owner == heir.owner || (is_open(victim) && is_open(heir));
    EXPECT_TRUE(victim.queue != heir.queue || !by_priority || victim.priority <= heir.priority);
    EXPECT_TRUE(by_priority || !preempt.reason.ends_with("priority"));
    EXPECT_TRUE(victim.resumable || preempt.reason.ends_with("guarantee"));
    if (victim.queue == heir.queue || victim.parts[0].each.gpus == 0) return;
    // What the queue keeps or is promised, not counting what it gives up to its own jobs.
    int64_t kept = 0;
    for (const Ticket ticket : unfinished_) {
      const Claim& claim = pool_.claims[ticket];
      if (claim.queue != victim.queue) continue;
      const auto left = pool_.leaving.find(ticket);
      const bool stays = left == pool_.leaving.end()
                             ? pool_.running.contains(ticket) ||
                                   pool_.why(ticket).obstacle == Obstacle::kPreempting
                             : pool_.claims[left->second.in_favour_of].queue == victim.queue;
      if (stays) kept += claim.parts[0].each.gpus * claim.parts[0].count;
    }
    EXPECT_GE(kept, queues_[victim.queue].guarantee.gpus);
  }

  std::mt19937 random_;
  std::vector<Amount> nodes_;
  Pool pool_;
  std::map<std::string, QueueTerms> queues_;
  std::set<Ticket> unfinished_;
};

TEST(Storms, BreakNoLimitOrGuaranteeAndLeaveNoJobWaiting) {
  int preemptions = 0;
  for (unsigned seed = 1; seed <= 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Storm storm(seed);
    storm.run();
    preemptions += storm.preemptions;
  }
  EXPECT_GT(preemptions, 100);
}

}  // namespace
}  // namespace covey::scheduler_test
