#include <gtest/gtest.h>

#include <map>
#include <set>

#include "base/format.h"
#include "support/dice.h"
#include "support/jobs.h"
#include "support/property.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/cron_job_step.h"
#include "targets/kubernetes/operator/job_flow_step.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

// One JobFlow or CronJob and its jobs, as an API server would keep them.
struct WorkflowWorld {
  WorkflowWorld(const char* kind, const Json& spec)
      : owner{{"kind", kind},
              {"metadata",
               {{"name", "w"},
                {"namespace", "n"},
                {"uid", "u"},
                {"creationTimestamp", format_api_time(now)}}},
              {"spec", spec}} {}

  WorkflowStep plan() const {
    std::vector<MemberJob> members;
    for (const auto& [name, job] : jobs) members.push_back(member_job_of(job));
    if (owner["kind"] == "CronJob") return plan_cron_job(owner, members, now);
    return plan_job_flow(owner, members, [&](const std::string&) { return &pattern; }, now);
  }

  // The operator is killed after that many requests.
  void take_step(int requests = 1000) {
    const WorkflowStep step = plan();
    if (requests-- > 0) owner["status"] = step.status;
    for (const MemberJob& job : step.remove) {
      if (requests-- > 0) jobs.erase(job.name);
    }
    for (Json job : step.create) {
      if (requests-- <= 0 || jobs.contains(name_in(job))) continue;
      job["metadata"]["creationTimestamp"] = format_api_time(now);
      created.push_back(name_in(job));
      jobs[created.back()] = job;
    }
  }

  void set_phase(const std::string& job, const char* phase) {
    jobs.at(job)["status"]["state"] = {{"phase", phase},
                                       {"lastTransitionTime", format_api_time(now)}};
  }
  std::string phase() const { return text_in(owner, {"status", "state", "phase"}); }

  Instant now{29'000'000min};  // 2025-02-19T21:20:00Z.
  Json owner;
  Json pattern{{"spec", {{"queue", "q"}}}};
  std::map<std::string, Json> jobs;
  Strings created;
};

Json flow_entry(const std::string& name, const Strings& targets = {}) {
  return {{"name", name}, {"dependsOn", {{"targets", targets}}}};
}

TEST(OperatorJobFlow, RunsEachStepOnceAndInOrderWhereverItIsKilled) {
  for_all([] {
    Dice dice(any_int(0, 1'000'000));
    std::map<std::string, Strings> needs;
    Json flows;
    for (int step = 0, count = dice.between(1, 7); step < count; ++step) {
      Strings& targets = needs[format("w-{}", step)];
      for (int earlier = 0; earlier < step; ++earlier) {
        if (dice.one_in(3)) targets.push_back(std::to_string(earlier));
      }
      flows.push_back(flow_entry(std::to_string(step), targets));
    }
    WorkflowWorld world("JobFlow", {{"flows", flows}, {"jobRetainPolicy", "delete"}});
    std::set<std::string> completed;
    for (int turn = 0; world.phase() != "Succeed" || !world.jobs.empty(); ++turn) {
      require(turn < 1000, "it does not end");
      world.take_step(dice.below(4));
      for (const auto& [name, job] : std::map(world.jobs)) {
        for (const std::string& target : needs.at(name))
          require(completed.contains("w-" + target), name + " is early");
        if (dice.one_in(3)) completed.insert(name);
        world.set_phase(name, completed.contains(name) ? "Completed" : "Running");
        // Its time to live may end once it is on record.
        if (text_in(world.owner, {"status", "conditions", name, "phase"}) == "Completed" &&
            dice.one_in(2))
          world.jobs.erase(name);
      }
    }
    world.take_step();
    require(world.created.size() == needs.size() && completed.size() == needs.size(),
            join(world.created, " "));
    require(world.owner["status"]["completedJobs"].size() == needs.size(), "a job is forgotten");
  });
}

TEST(OperatorJobFlow, StartsNothingAfterAFailure) {
  WorkflowWorld world("JobFlow",
                      {{"flows", {flow_entry("a"), flow_entry("b"), flow_entry("c", {"b"})}}});
  world.take_step();
  world.set_phase("w-a", "Aborted");
  world.take_step();
  EXPECT_EQ(world.phase() + dump(world.owner["status"]["unKnowJobs"]), R"(Pending["w-a","w-b"])");
  world.set_phase("w-a", "Terminated");
  world.set_phase("w-b", "Completed");
  world.take_step();
  world.jobs.clear();
  world.take_step();
  EXPECT_EQ(world.phase() + " " + join(world.created, " "), "Failed w-a w-b");
}

TEST(OperatorJobFlow, AnInvalidEditOnlyHoldsItUp) {
  WorkflowWorld world("JobFlow", {{"flows", {flow_entry("a"), flow_entry("b", {"a"})}}});
  WorkflowWorld fresh = world;
  world.take_step();
  world.set_phase("w-a", "Completed");
  for (WorkflowWorld* each : {&world, &fresh}) {
    each->owner["spec"]["flows"][0] = flow_entry("a", {"b"});
    EXPECT_CONTAINS(each->plan().notices.at(0).message, "cycle");
    each->take_step();
  }
  EXPECT_EQ(world.phase() + " " + fresh.phase(), "Pending Failed");
  world.owner["spec"]["flows"][0] = flow_entry("a");
  world.take_step();
  EXPECT_EQ(world.created, (Strings{"w-a", "w-b"}));
}

TEST(OperatorCronJob, RunsEachTimeOnceWhereverItIsKilled) {
  for_all(
      [] {
        Dice dice(any_int(0, 1'000'000));
        WorkflowWorld world("CronJob", {{"schedule", "* * * * *"},
                                        {"concurrencyPolicy", any_of({"Allow", "Replace"})},
                                        {"successfulJobsHistoryLimit", dice.below(2)}});
        Strings expected;
        for (int minute = 1; minute <= 8; ++minute) {
          expected.push_back(format("w-{}", 29'000'000 + minute));
          world.now += 1min;
          for (int kills = dice.below(4); kills >= 0; --kills) {
            world.take_step(kills == 0 ? 1000 : dice.below(3));
            for (const auto& [name, job] : world.jobs) {
              if (dice.one_in(2)) world.set_phase(name, "Completed");
            }
          }
        }
        require_equal(join(world.created, " "), join(expected, " "));
      },
      20);
}

TEST(OperatorCronJob, MakesUpForTheLastRunThatWasHeldUpUnlessItIsTooLate) {
  WorkflowWorld world("CronJob", {{"schedule", "*/10 * * * *"},
                                  {"timeZone", "Asia/Kolkata"},
                                  {"concurrencyPolicy", "Forbid"},
                                  {"startingDeadlineSeconds", 120},
                                  {"suspend", true}});
  world.now += 31min;
  EXPECT_TRUE(world.plan().create.empty() && !world.plan().wake_at);
  world.owner["spec"]["suspend"] = false;
  world.take_step();
  EXPECT_EQ(world.jobs.at("w-29000030")["metadata"]["annotations"][kScheduledFor],
            "2025-02-20T03:20:00+05:30");
  world.now += 10min;
  EXPECT_EQ(world.plan().notices.at(0).reason, "ForbidConcurrent");
  EXPECT_TRUE(world.plan().create.empty());
  world.set_phase("w-29000030", "Failed");
  EXPECT_EQ(name_in(world.plan().create.at(0)), "w-29000040");
  world.now += 2min;
  EXPECT_TRUE(world.plan().create.empty());
  EXPECT_EQ(world.plan().wake_at, world.now + 7min);
}

TEST(OperatorCronJob, KeepsTheNewestOfItsHistory) {
  WorkflowWorld world("CronJob", {{"schedule", "@every 1s"}});
  for (const char* phase :
       {"Failed", "Completed", "Completed", "Failed", "Completed", "Completed"}) {
    world.now += 1s;
    world.take_step();
    world.set_phase(world.created.back(), phase);
  }
  world.take_step();
  std::string kept;
  for (const auto& [name, job] : world.jobs) kept += name.back();
  EXPECT_EQ(kept, "3456");
  EXPECT_EQ(dump(world.owner["status"]), R"({"lastScheduleTime":"2025-02-19T21:20:06Z",)"
                                         R"("lastSuccessfulTime":"2025-02-19T21:20:06Z"})");
}

}  // namespace
}  // namespace covey::testing
