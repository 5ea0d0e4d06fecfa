#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_writer.h"
#include "job/formats/patch.h"
#include "job/formats/pipeline.h"
#include "job/formats/yaml_reader.h"
#include "job/metrics/goal_progress.h"
#include "job/spec/search_space.h"
#include "support/jobs.h"
#include "support/property.h"

namespace covey::testing {
namespace {

std::map<std::string, Job> steps_of(const Job& pipeline, Diagnostics& all) {
  std::map<std::string, Job> jobs;
  read_steps(pipeline, [&](const PipelineStep& step, Job job, const Params&, Diagnostics& found) {
    all.absorb(found);
    jobs[step.name] = std::move(job);
    return true;
  });
  return jobs;
}

Node only_document(const std::string& text) {
  Diagnostics diagnostics;
  const auto documents = parse_yaml(std::make_shared<Source>(Source{"t", text}), diagnostics);
  require(documents && documents->size() == 1, text + summary(diagnostics));
  return documents.value().front();
}

TEST(Steps, TakeTheDefaultsThatTheyDoNotReplace) {
  Diagnostics found;
  const auto steps = steps_of(job_from(R"(
params: {lr: 0.1}
env: {A: a, B: b}
retries: 2
roles: {worker: {resources: {gpu: 1}}}
steps:
  one: {command: 'x ${{ lr }}', env: {B: c}, roles: {worker: {replicas: 2}}}
  two: {command: y, params: {n: 1}, retries: 0, roles: {chief: {}}}
)",
                                       {{"lr", "007"}, {"n", "5"}}),
                              found);
  EXPECT_EQ(summary(found), "");
  EXPECT_EQ(dump(write_covey(steps.at("one"))),
            R"({"name":"j-one","command":"x 007","env":{"A":"a","B":"c"},"retries":2,)"
            R"("roles":{"worker":{"replicas":2,"resources":{"gpu":1}}},"params":{"lr":"007"}})");
  EXPECT_EQ(steps.at("two").role_names(), Strings{"chief"});
  EXPECT_EQ(steps.at("two").params, (Params{{"lr", "007"}, {"n", "5"}}));
}

TEST(Steps, AreOrderedOrElseACycleIsNamed) {
  for_all([] {
    std::vector<PipelineStep> steps(static_cast<size_t>(any_int(1, 7)));
    for (size_t i = 0; i < steps.size(); ++i) {
      steps[i].name = std::to_string(i);
      for (size_t other = 0; other < steps.size(); ++other) {
        if (any_int(0, 6) == 6) steps[i].after.push_back(std::to_string(other));
      }
      steps[i].after_places.resize(steps[i].after.size());
    }
    std::set<std::string> done;
    for (const size_t step : steps_in_order(steps)) {
      for (const std::string& name : steps[step].after) require(done.contains(name), "too early");
      done.insert(steps[step].name);
    }
    Diagnostics found;
    check_step_order(steps, found);
    require(contains(summary(found), "cycle") == (done.size() < steps.size()), summary(found));
  });
}

TEST(FlowText, ReadsBackAsItWasTyped) {
  for_all([] {
    const std::string text =
        any_text({"007", "1e-5", "1.10", "yes", "null", "~", ",", "]", ": ", "#", "\n", "\"", "\\",
                  " ", "\u2028", "\u0085", "\x7f", "\U0001F600"},
                 3);
    Node node = only_document("{none: , list: [~, 0400, 1.5, true, 1_000, a b]}");
    node.at("k" + text) = Node::string(text);
    const Node copy = only_document(flow_text(node));
    require_equal(dump(node_to_json(copy)), dump(node_to_json(node)));
    require_equal(copy.find("list")->items.at(1).text, "0400");
  });
}

TEST(Patches, CarryAClientsChangesToAnotherPoint) {
  const std::string text =
      "command: x ${{ n }}\nworkdir: src\nparams: {n: 1}\nenv: {N: '${{ n }}'}\n"
      "roles: {w: {replicas: '${{ n }}'}}";
  Job adapted = job_from(text);
  adapted.workdir.clear();
  adapted.env.push_back({"FLAG", "${{ n }}"});
  Job other = job_from(text, {{"n", "3"}});
  Diagnostics found;
  apply_patch(other, patch_between(write_covey(job_from(text)), write_covey(adapted)), found);
  EXPECT_EQ(dump(write_covey(other)),
            R"({"name":"j","command":"x 3","env":{"N":"3","FLAG":"$${{ n }}"},)"
            R"("roles":{"w":{"replicas":3}},"params":{"n":"3"}})");
}

TEST(RandomSearch, SpreadsEvenlyOverEachRange) {
  const Sweep sweep = job_from(
                          "command: x\nsweep: {trials: 1, seed: 3, params: {a: {log: [1e-4, 1]}, "
                          "b: {uniform: [0, 4]}, c: {integer: [0, 3]}, d: [0, 1, 2, 3]}}")
                          .sweep.value();
  std::map<std::pair<std::string, int>, int> counts;
  for (int number = 0; number < 4000; ++number) {
    for (const auto& [name, text] : point_of(sweep, number)) {
      const double value = parse_decimal(text).value();
      ++counts[{name, static_cast<int>(name == "a" ? -std::log10(value) : value)}];
      EXPECT_EQ(contains(text, "."), name < "c") << text;
    }
  }
  EXPECT_EQ(counts.size(), 16U);
  for (const auto& [quarter, count] : counts) EXPECT_NEAR(count, 1000, 100) << quarter.first;
}

TEST(RandomSearch, OfListsRepeatsNothingUntilItHasHadAll) {
  for_all([] {
    Sweep sweep{.method = SearchMethod::kRandom, .seed = any_int(0, 1000)};
    for (int axis = any_int(1, 3); axis > 0; --axis) {
      SweepParam& param = sweep.params.emplace_back(SweepParam{std::to_string(axis)});
      for (int value = any_int(1, 6); value > 0; --value)
        param.values.push_back(std::to_string(value));
    }
    std::set<Params> points;
    for (int64_t number = 0; number < grid_size(sweep); ++number)
      points.insert(point_of(sweep, number));
    require(std::ssize(points) == grid_size(sweep), "a combination came twice");
  });
}

TEST(GoalProgress, KeepsTheBestOfTheLowestRankAndForgetsWhatIsRedone) {
  GoalProgress progress({"loss"});
  const auto report = [&](int attempt, int rank, int64_t step, double value) {
    progress.take({{}, {attempt, "w", rank, rank}, {step, {{"loss", value}}}});
    return progress.best().value();
  };
  report(1, 1, 1, 0.01);
  EXPECT_EQ(report(1, 0, 1, 0.9), (CurvePoint{1, 0.9}));
  report(1, 0, 2, 0.5);
  EXPECT_EQ(report(1, 1, 2, 0.01), (CurvePoint{2, 0.5}));
  EXPECT_EQ(report(2, 0, 3, 0.7), (CurvePoint{2, 0.5}));
  EXPECT_EQ(report(3, 0, 2, 0.6), (CurvePoint{2, 0.6}));
  EXPECT_EQ(report(3, 0, 3, -HUGE_VAL), (CurvePoint{2, 0.6}));
  EXPECT_TRUE(progress.has_diverged());
}

}  // namespace
}  // namespace covey::testing
