#include <gtest/gtest.h>

#include <deque>

#include "base/format.h"
#include "job/formats/yaml_reader.h"
#include "support/dice.h"
#include "support/property.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/operator/reconciler.h"
#include "targets/kubernetes/operator/status.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

Json object_of(const std::string& kind, const std::string& api_version, const std::string& spec) {
  Diagnostics diagnostics;
  const auto source = std::make_shared<Source>(Source{"spec", spec});
  return {{"apiVersion", api_version},
          {"kind", kind},
          {"metadata", {{"name", "j"}, {"namespace", "ns"}, {"uid", "u"}, {"generation", 1}}},
          {"spec", node_to_json(parse_yaml(source, diagnostics).value().at(0))}};
}

Json native_object(const std::string& more) {
  return object_of("CoveyJob", "covey.dev/v1alpha1", "image: i\ncommand: c\n" + more);
}

Json pytorch_object(const std::string& restart, const std::string& policy) {
  const std::string rest =
      format("restartPolicy: {}, template: {{spec: {{containers: [{{name: pytorch, image: i}}]}}}}",
             restart);
  return object_of("PyTorchJob", "kubeflow.org/v1",
                   format("runPolicy: {{{0}}}\npytorchReplicaSpecs:\n  Master: {{{1}}}\n"
                          "  Worker: {{replicas: 3, {1}}}",
                          policy, rest));
}

// One job, its pods and an operator, whose watch may lag and who may be killed at any request.
class ModelCluster {
 public:
  explicit ModelCluster(Json object) : job(std::move(object)) { restart_operator(); }

  Json job;
  std::map<std::string, Json> pods;
  int requests = 0;
  int pods_created = 0;
  Instant time{24h};

  void restart_operator() {
    const auto kinds = job_kinds();
    const JobKind& kind = *std::ranges::find(kinds, text_in(job, {"kind"}), &JobKind::kind);
    reconciler_.emplace(head_of(kind, job), settings_);
    table_ = {};
    news_.clear();
    for (const auto& [name, pod] : pods) table_.note(facts_of_pod(pod, time).value());
    reconciler_->update(job);
  }

  void edit(const std::string& path, const Json& value) {
    job[Json::json_pointer(path)] = value;
    job["metadata"]["generation"] = number_in(job, {"metadata", "generation"}) + 1;
    reconciler_->update(job);
  }

  void run(const std::string& name) { set_state(name, "Running", {{"running", Json::object()}}); }

  void exit(const std::string& name, int code) {
    const bool stays = code != 0 && pods.at(name)["spec"]["restartPolicy"] != "Never";
    const char* end = code == 0 ? "Succeeded" : "Failed";
    set_state(name, stays ? "Running" : end, {{"terminated", {{"exitCode", code}}}});
  }

  // The kubelet tells of a container's end some time before it changes the pod's phase.
  void exit_ahead_of_phase(const std::string& name) {
    set_state(name, "Running", {{"terminated", {{"exitCode", 0}}}});
  }

  void change_phase(const std::string& name, const char* phase) {
    pods.at(name)["status"]["phase"] = phase;
    news_.emplace_back(pods.at(name), false);
  }

  void begin_deleting(const std::string& name) {
    pods.at(name)["metadata"]["deletionTimestamp"] = format_api_time(time);
    news_.emplace_back(pods.at(name), false);
  }

  void finish_deleting(const std::string& name) {
    news_.emplace_back(pods.at(name), true);
    pods.erase(name);
  }

  bool is_running(const std::string& name) const {
    const Json& pod = pods.at(name);
    return value_at(status_of_container(pod, main_of(pod)), {"state"}).contains("running");
  }

  void deliver(size_t most) {
    for (; most > 0 && !news_.empty(); --most, news_.pop_front()) {
      const auto& [pod, is_gone] = news_.front();
      const PodFacts facts = facts_of_pod(pod, time).value();
      table_.note(facts);
      if (is_gone) table_.note_gone(facts.key, facts.uid, time);
    }
  }

  // The operator is killed if the step takes more than `budget` requests.
  bool step(int budget = kUnlimited) {
    const std::optional<Step> next = reconciler_->next(table_, traffic_, time);
    if (!next) return false;
    budget_ = budget;
    const StepResult result = carry_out(*next);
    if (budget_ < 0) {
      restart_operator();
    } else {
      reconciler_->finish(*next, result, table_, time);
    }
    return true;
  }

  void settle() {
    for (int quiet = 0, round = 0; quiet < 3; ++round, time += 20s) {
      require(round < 500, "the operator never comes to rest");
      for (const auto& [name, pod] : std::map(pods)) {
        if (is_being_deleted(pod)) finish_deleting(name);
      }
      deliver(SIZE_MAX);
      quiet = step() ? 0 : quiet + 1;
    }
  }

  void run_all() {
    for (const auto& [name, pod] : pods) {
      if (!is_finished(pod) && !is_running(name)) run(name);
    }
    settle();
  }

  std::string state() const {
    return headline_of(Family::kKubeflow, value_at(job, {"status"})).reason;
  }
  std::string saved() const { return text_in(job, {"metadata", "annotations", kStateAnnotation}); }
  bool has_ended() const {
    return end_in_status(Family::kKubeflow, value_at(job, {"status"})).has_value();
  }

 private:
  static std::string main_of(const Json& pod) { return pod["spec"]["containers"][0]["name"]; }

  void set_state(const std::string& name, const char* phase, const Json& state) {
    Json& pod = pods.at(name);
    const Json old = status_of_container(pod, main_of(pod));
    Json status{{"name", main_of(pod)},
                {"state", state},
                {"restartCount", number_in(old, {"restartCount"})}};
    if (value_at(old, {"state"}).contains("terminated")) {
      status["restartCount"] = number_in(old, {"restartCount"}) + 1;
      status["lastState"] = old["state"];
    } else if (old.contains("lastState")) {
      status["lastState"] = old["lastState"];
    }
    pod["status"] = {{"phase", phase}, {"containerStatuses", Json::array({status})}};
    news_.emplace_back(pod, false);
  }

  bool spend() { return --budget_ >= 0 && ++requests > 0; }

  StepResult carry_out(const Step& step) {
    StepResult result{.has_looked = step.looks_around, .has_made_objects = !step.objects.empty()};
    if (!step.annotations.is_null() && spend()) {
      job["metadata"]["annotations"].merge_patch(step.annotations);
      result.has_annotated = true;
    }
    for (const Step::Removal& pod : step.remove) {
      if (spend() && pods.contains(pod.name) && uid_in(pods[pod.name]) == pod.uid)
        begin_deleting(pod.name);
      ++result.removed;
    }
    for (const Step::Creation& creation : step.create) {
      if (spend()) result.created.push_back(create(creation.pod));
    }
    if (!step.status.is_null() && spend()) {
      require(!has_ended(), "a final status was changed");
      job["status"].merge_patch(step.status);
      result.has_written_status = true;
    }
    return result;
  }

  PodFacts create(Json pod) {
    const PodFacts facts = facts_of_pod(pod, time).value();
    require(!pods.contains(facts.name), facts.name + " was created twice");
    const State state = decode_state(saved()).value().state;
    require(facts.attempt <= state.attempt, "a pod was created before its attempt was saved");
    for (const auto& [name, other] : pods) {
      if (state.gang_attempt == 1) break;
      require(is_finished(other) || facts_of_pod(other, time)->attempt >= state.gang_attempt,
              name + " of the last attempt still runs");
    }
    pod["metadata"]["uid"] = std::to_string(++pods_created);
    news_.emplace_back(pod, false);
    pods[facts.name] = pod;
    return {.key = facts.key, .attempt = facts.attempt, .name = facts.name, .uid = uid_in(pod)};
  }

  OperatorSettings settings_{.managers = {kNoManager}};
  std::optional<Reconciler> reconciler_;
  PodTable table_;
  GangTraffic traffic_;
  std::deque<std::pair<Json, bool>> news_;
  int budget_ = 0;
};

void disturb(ModelCluster& cluster, Dice& dice) {
  if (cluster.pods.empty()) return;
  const auto [name, pod] =
      *std::next(cluster.pods.begin(), dice.below(static_cast<int>(cluster.pods.size())));
  if (is_being_deleted(pod)) {
    cluster.finish_deleting(name);
  } else if (dice.one_in(12)) {
    cluster.begin_deleting(name);
  } else if (!is_finished(pod) && !cluster.is_running(name)) {
    cluster.run(name);
  } else if (!is_finished(pod) && dice.one_in(3)) {
    cluster.exit(name, std::array{0, 1, 137}.at(static_cast<size_t>(dice.below(3))));
  }
}

TEST(Operator, KeepsItsInvariantsThroughFailuresEditsAndCrashes) {
  for_all([] {
    Dice dice(any_int(0, 1'000'000));
    const bool is_native = any_bool();
    const int retries = any_int(0, 6);
    ModelCluster cluster(
        is_native
            ? native_object(format("retries: {{max: {}, scope: {}}}\nroles: {{w: {{replicas: 3}}}}",
                                   retries, any_of({"job", "replica"})))
            : pytorch_object(any_of({"Never", "OnFailure", "ExitCode"}),
                             format("backoffLimit: {}", retries)));
    for (int turn = 0; turn < 120; ++turn) {
      cluster.time += 1ms * dice.below(1500);
      disturb(cluster, dice);
      cluster.deliver(static_cast<size_t>(dice.below(5)));
      if (dice.one_in(25)) cluster.edit("/spec/runPolicy/suspend", dice.one_in(2));
      if (dice.one_in(25)) {
        cluster.edit(
            is_native ? "/spec/roles/w/replicas" : "/spec/pytorchReplicaSpecs/Worker/replicas",
            1 + dice.below(4));
      }
      if (dice.one_in(2)) cluster.step(dice.one_in(6) ? dice.below(4) : kUnlimited);
    }
    cluster.edit("/spec/runPolicy/suspend", false);
    for (int round = 0; !cluster.has_ended(); ++round) {
      require(round < 10, "the job does not end: " + cluster.saved());
      cluster.settle();
      cluster.run_all();
      for (const auto& [name, pod] : cluster.pods) {
        if (cluster.is_running(name)) cluster.exit(name, 0);
      }
      cluster.settle();
    }
    require(decode_state(cluster.saved())->state.retries_used <= retries, "too many retries");
  });
}

TEST(Operator, ASuccessorHasNothingToDoForALargeJobThatRuns) {
  ModelCluster cluster(native_object("roles: {w: {replicas: 1000}}"));
  cluster.settle();
  cluster.run_all();
  EXPECT_EQ(cluster.state(), "CoveyJobRunning");
  EXPECT_EQ(cluster.pods_created, 1000);
  EXPECT_LT(cluster.requests, 1050);
  EXPECT_LT(cluster.saved().size(), 400U);
  const int requests = cluster.requests;
  cluster.restart_operator();
  cluster.settle();
  EXPECT_EQ(cluster.requests, requests);
}

TEST(Operator, RestartsInPlaceCountOnceAgainstTheBackoffLimit) {
  ModelCluster cluster(pytorch_object("OnFailure", "backoffLimit: 2"));
  cluster.settle();
  for (int failure = 0; failure < 3; ++failure) {
    cluster.run_all();
    EXPECT_EQ(cluster.state(), "PyTorchJobRunning");
    cluster.exit("j-worker-1", 1);
    cluster.settle();
    cluster.restart_operator();
  }
  EXPECT_EQ(cluster.state(), "PyTorchJobFailed");
  EXPECT_EQ(cluster.pods_created, 4);
}

TEST(Operator, APodThatIsDeletedHasNotSucceededWhateverItExitsWith) {
  ModelCluster cluster(pytorch_object("Never", ""));
  cluster.settle();
  cluster.run_all();
  cluster.begin_deleting("j-master-0");
  cluster.exit("j-master-0", 0);
  cluster.settle();
  EXPECT_EQ(cluster.state(), "PyTorchJobFailed");
}

TEST(Operator, TheLastStatusCountsPodsThatEndAlongWithTheOneThatDecides) {
  for_all([] {
    ModelCluster cluster(pytorch_object("Never", ""));
    cluster.settle();
    cluster.run_all();
    std::map<std::string, int> expected;
    for (const auto& [name, pod] : cluster.pods) {
      const int code = any_of({0, 0, 1});
      cluster.exit(name, code);
      ++expected[format("{} {}", contains(name, "master") ? "Master" : "Worker",
                        code == 0 ? "succeeded" : "failed")];
    }
    cluster.settle();
    const Json& counts = value_at(cluster.job, {"status", "replicaStatuses"});
    for (const auto& [what, count] : expected) {
      const Strings words = split(what, ' ');
      require(number_in(counts, {words[0], words[1]}) == count,
              format("{} is not {} in {}", what, count, dump(counts)));
    }
  });
}

TEST(Operator, TheLastStatusCountsAPodThatEndsWhileItIsHeldBack) {
  ModelCluster cluster(pytorch_object("Never", ""));
  cluster.settle();
  cluster.run_all();
  cluster.exit_ahead_of_phase("j-master-0");
  cluster.settle();
  ASSERT_FALSE(cluster.has_ended());
  cluster.exit("j-worker-0", 0);
  cluster.change_phase("j-master-0", "Succeeded");
  cluster.settle();
  EXPECT_EQ(number_in(cluster.job, {"status", "replicaStatuses", "Worker", "succeeded"}), 3);
}

TEST(Operator, APodThatIsDeletedBeforeItRunsCostsNothing) {
  ModelCluster cluster(pytorch_object("Never", ""));
  cluster.settle();
  cluster.begin_deleting("j-master-0");
  cluster.settle();
  cluster.run_all();
  EXPECT_EQ(cluster.state(), "PyTorchJobRunning");
  EXPECT_EQ(cluster.pods_created, 5);
}

TEST(Operator, ASuspensionEndsThoughItsLastReplicaIsScaledAway) {
  ModelCluster cluster(pytorch_object("Never", "suspend: false"));
  cluster.settle();
  cluster.run_all();
  cluster.edit("/spec/runPolicy/suspend", true);
  cluster.step();
  for (const char* name : {"j-master-0", "j-worker-0", "j-worker-1"}) cluster.finish_deleting(name);
  cluster.deliver(SIZE_MAX);
  cluster.step();
  cluster.edit("/spec/pytorchReplicaSpecs/Worker/replicas", 2);
  cluster.edit("/spec/runPolicy/suspend", false);
  cluster.settle();
  EXPECT_EQ(cluster.pods.size(), 3U);
}

TEST(Operator, OutlastsADamagedStateAnnotation) {
  ModelCluster original(native_object("retries: 3\ntimeout: 1h\nroles: {w: {replicas: 3}}"));
  original.settle();
  original.run_all();
  for_all([&] {
    std::string text = original.saved();
    text.replace(static_cast<size_t>(any_int(10, static_cast<int>(text.size()) - 1)),
                 static_cast<size_t>(any_int(0, 2)),
                 any_text({"9", "-", "0-99999", "\"", "{", " "}, 2));
    Json object = original.job;
    object["metadata"]["annotations"][kStateAnnotation] = text;
    ModelCluster cluster(object);
    cluster.pods = original.pods;
    cluster.pods_created = original.pods_created;
    cluster.restart_operator();
    cluster.settle();
    require(decode_state(cluster.saved()).has_value(),
            "the state was not mended: " + cluster.saved());
  });
}

}  // namespace
}  // namespace covey::testing
