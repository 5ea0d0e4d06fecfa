#include <gtest/gtest.h>

#include "base/format.h"
#include "base/json.h"
#include "support/dice.h"
#include "support/property.h"
#include "targets/kubernetes/operator/last_words.h"
#include "targets/kubernetes/operator/queue_table.h"

namespace covey::testing {
namespace {

Json queue_object(const std::string& name, const std::string& parent,
                  const Quantities& capability) {
  return {{"metadata", {{"name", name}}},
          {"spec", {{"parent", parent}, {"capability", quantities_to_json(capability)}}}};
}

Quantities some_quantities(Dice& dice, int most) {
  Quantities amounts;
  for (const char* name : {"cpu", "memory", "a.example/gpu", "b.example/nic", "pods"}) {
    if (dice.one_in(2)) amounts[name] = 1 + dice.below(most);
  }
  return amounts;
}

bool is_within(const Quantities& amounts, const Quantities& capability) {
  return std::ranges::all_of(capability, [&](const auto& limit) {
    return !amounts.contains(limit.first) || amounts.at(limit.first) <= limit.second;
  });
}

TEST(OperatorQueues, NoCapabilityIsExceededAndEveryGangThatFitsGetsItsTurn) {
  for_all([] {
    Dice dice(any_int(0, 1'000'000));
    QueueTree tree;
    tree.note(queue_object("top", "", some_quantities(dice, 30)), false);
    for (const char* name : {"left", "right"})
      tree.note(queue_object(name, "top", some_quantities(dice, 20)), false);
    QueueTable table;
    std::map<std::string, QueueRequest> jobs;
    for (int job = 0; job < 12; ++job) {
      QueueRequest request{.queue = dice.one_in(2) ? "left" : "right",
                           .owner = dice.one_in(2) ? "a" : "b",
                           .gang = some_quantities(dice, 10)};
      request.gang["pods"] = 1;
      request.rest.emplace_back(some_quantities(dice, 4), dice.below(4));
      table.ask(std::to_string(job), jobs[std::to_string(job)] = request);
    }
    for (bool has_started = true; has_started;) {
      table.decide(tree, {}, Instant(std::chrono::minutes(dice.below(120))));
      std::map<std::string, Quantities> used;
      Strings started;
      for (const auto& [job, request] : jobs) {
        const QueueGrant& grant = table.grant_of(job);
        for (const std::string& queue : tree.lineage_of(request.queue))
          add_quantities(used[queue], grant.allowance);
        const bool is_covered = excess_of(request.gang, grant.allowance).empty();
        require(is_covered || grant.allowance.empty(), "a gang got a part of what it needs");
        require(is_covered == grant.delay.empty(), "a wait has no reason, or a reason no wait");
        if (is_covered) started.push_back(job);
      }
      for (const auto& [queue, amounts] : used)
        require(is_within(amounts, tree.find(queue)->capability),
                queue + " is over its capability");
      has_started = !started.empty();
      if (!has_started) break;
      const std::string& ended =
          started.at(static_cast<size_t>(dice.below(static_cast<int>(started.size()))));
      table.ask(ended, {});
      jobs.erase(ended);
    }
    for (const auto& [job, request] : jobs) {
      require(!is_within(request.gang, tree.find(request.queue)->capability) ||
                  !is_within(request.gang, tree.find("top")->capability),
              format("job {} fits, and never started", job));
    }
  });
}

TEST(OperatorQueues, APodTakesItsContainersAndSidecarsOrItsLargestInitContainer) {
  const Json pod = Json::parse(R"({"spec": {
    "initContainers": [{"restartPolicy": "Always", "resources": {"requests": {"cpu": "100m"}}},
                       {"resources": {"requests": {"cpu": 3, "memory": "1Ki"}}}],
    "containers": [{"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 2, "memory": "4Ki"}}},
                   {"resources": {"limits": {"nvidia.com/gpu": "2"}}}]}})");
  EXPECT_EQ(describe_quantities(requests_of(pod)),
            "cpu 3100m, memory 4Ki, nvidia.com/gpu 2, pods 1");
}

TEST(OperatorDiagnosis, ARanksSignalIsNamedAndThePoliciesStillSeeTheContainersCode) {
  const Failure failure = diagnosed_by(
      "Traceback (most recent call last):\n  File \"run.py\", line 1\n"
      "torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\n"
      "  rank      : 3 (local_rank: 1)\n  exitcode  : -11 (pid: 9)\n",
      {.cause = Cause::kExit, .who = {.role = "worker"}, .exit_code = 1});
  EXPECT_EQ(describe(failure),
            "rank 3 (under worker-0) was killed by signal 11 (SIGSEGV, segmentation fault)");
  EXPECT_EQ(failure.shell_code(), 1);
  EXPECT_TRUE(failure.lines.empty());
}

}  // namespace
}  // namespace covey::testing
