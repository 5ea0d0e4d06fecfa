#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "core/lifecycle/lifecycle.h"
#include "job/formats/sweep.h"
#include "server/queue/bursts.h"
#include "server/rest/api.h"
#include "server/rest/openapi.h"
#include "support/dice.h"
#include "support/jobs.h"
#include "support/property.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey::testing {
namespace {

TEST(OpenApi, HasExactlyTheServersRoutes) {
  std::set<std::string> documented;
  for (const auto& [path, item] : openapi_document().at("paths").items()) {
    for (const auto& operation : item.items()) {
      if (operation.key() != "parameters") documented.insert(upper(operation.key()) + " " + path);
    }
  }
  std::set<std::string> served;
  for (const Route& route : all_routes()) served.insert(route.method + " " + route.path);
  EXPECT_EQ(documented, served);
  EXPECT_EQ(served.size(), all_routes().size());
}

std::string points_of(const std::string& text, const Params& set, const Sweep& asked) {
  Strings commands;
  const auto read = [&](const Params& values) { return job_from(text, values); };
  const auto take = [&](const Job& job) {
    commands.push_back(join(job.command.argv, ""));
    return true;
  };
  const Job first = read_with_sweep(read, set, asked).value();
  if (first.sweep) read_grid_jobs(read, set, *first.sweep, take);
  if (!first.sweep) take(first);
  return join(commands, " ");
}

TEST(Sweeps, CoverEveryCombinationThatIsNotFixed) {
  const std::string text =
      "command: ['${{a}}', '${{b}}']\nparams: {b: x}\nsweep: {params: {a: [1, 2]}}";
  EXPECT_EQ(points_of(text, {}, {}), "1x 2x");
  EXPECT_EQ(points_of(text, {}, {{{"b", {"y", "z"}}}}), "1y 1z 2y 2z");
  EXPECT_EQ(points_of(text, {}, {{{"a", {"7", "8"}}}}), "7x 8x");
  EXPECT_EQ(points_of(text, {{"a", "5"}}, {}), "5x");
  EXPECT_THROW(points_of(text, {{"b", "y"}}, {{{"b", {"z"}}}}), Error);
  EXPECT_THROW(points_of(text, {}, {{{"b", Strings(50'001, "v")}}}), Error);
}

// A real dispatcher, job table and scheduler, with supervisors that are lifecycles driven by dice.
// The server is killed at any step, also between leasing a job and starting it.
class ServerStorm {
 public:
  explicit ServerStorm(int seed) : dice_(seed) {
    home_ = (is_directory("/dev/shm") ? "/dev/shm" : "/tmp") + std::string("/covey-test-XXXXXX");
    require(mkdtemp(home_.data()) != nullptr, "cannot make a directory");
    restart();
    for (const char* queue :
         {R"({"name": "a", "guarantee": {"gpu": 2}})", R"({"name": "b", "ceiling": {"gpu": 3}})"}) {
      Diagnostics diagnostics;
      const Node node = parse_json_object(queue);
      dispatcher_->set_queue(node.find("name")->text, Field(node, "", diagnostics), true);
    }
  }
  ServerStorm(const ServerStorm&) = delete;
  ServerStorm& operator=(const ServerStorm&) = delete;
  ~ServerStorm() { remove_tree(home_); }

  void run(std::map<std::string, int>& seen) {
    for (int steps = 0; steps < 150; ++steps) step();
    calm_ = true;
    for (const std::string& id : ids_) ask(id, Intent::kRun);
    for (int steps = 0; dispatch(), !supervisors_.empty(); ++steps) {
      require(steps < 5000, "the queue does not drain");
      advance_one();
    }
    JobTable job_table(home_);
    for (const std::string& id : ids_) {
      const JobRow job = job_table.find(id).value();
      const Phase phase = job.state.phase;
      require(is_final(phase) && !job.grant, id + " was left " + std::string(name_of(phase)));
      require(phase != Phase::kCancelled || cancelled_.contains(id), "cancelled by nobody");
      require(phase != Phase::kFailed || doomed_.contains(id),
              "it failed through no fault of its own");
      require(phase != Phase::kSucceeded || successes_[id] == 1, "it did not succeed exactly once");
      ++seen[std::string(name_of(phase))];
      seen["preempted"] += job.state.preemptions;
    }
    const auto contexts = [&] {
      return job_table.database().run("SELECT context FROM submissions");
    };
    job_table.prune_submissions();
    require(contexts().empty() == ids_.empty(), "what runs a job again was lost");
    for (const Strings& row : contexts())
      require(Json::parse(row.front()).size() == 1, "secrets were kept");
    for (const std::string& id : ids_) job_table.remove(id);
    job_table.prune_submissions();
    require(contexts().empty(), "a submission outlived its jobs");
  }

 private:
  struct FakeSupervisor {
    std::string id;
    Lifecycle lifecycle;
    Strings gpus;
    bool began = false;
    bool gone = false;
    bool crashed = false;
    bool adopted = false;
    std::map<ReplicaRun, bool> live;  // True once it has been told to stop.
  };

  void step() {
    const int choice = dice_.below(20);
    if (choice < 3) {
      submit();
    } else if (choice == 3) {
      restart();
    } else if (choice < 6 && !ids_.empty()) {
      const std::array intents{Intent::kRun, Intent::kRun, Intent::kSuspend, Intent::kCancel};
      ask(ids_[static_cast<size_t>(dice_.below(static_cast<int>(ids_.size())))],
          intents.at(static_cast<size_t>(dice_.below(4))));
    } else if (choice < 11) {
      dispatch();
    } else {
      advance_one();
    }
  }

  void submit() {
    const Job job = job_from(
        format("command: x\nretries: 1\nroles: {{w: {{replicas: {}, resources: {{gpu: 1}}}}}}",
               1 + dice_.below(3)));
    Applicant applicant{{.name = "j",
                         .charter = charter_of(job),
                         .queue = dice_.one_in(2) ? "a" : "b",
                         .owner = "me"},
                        demand_of(job)};
    applicant.demand.priority = dice_.below(3);
    const Submission submission{.jobs = {applicant},
                                .context = R"({"environment": ["KEY=secret"], "origin": "{}"})",
                                .key = std::to_string(ids_.size()),
                                .digest = "d"};
    ids_.push_back(dispatcher_->submit(submission).id);
    if (!dice_.one_in(4)) return;
    restart();
    require_equal(dispatcher_->submit(submission).id, ids_.back());
  }

  void ask(const std::string& id, Intent intent) {
    try {
      dispatcher_->request(id, intent, "asked");
      if (intent == Intent::kCancel) cancelled_.insert(id);
    } catch (const HttpError& refusal) {
      require(refusal.status() == 409, refusal.what());
    }
  }

  void restart() {
    dispatcher_.reset();
    dispatcher_.emplace(home_, settings_, events_, [] {});
    require(dispatcher_->granted_jobs().size() == supervisors_.size(),
            "a lease was lost or made up");
    for (auto& [ticket, supervisor] : supervisors_) supervisor.adopted = true;
  }

  void dispatch() {
    std::erase_if(supervisors_, [&](const auto& entry) {
      const FakeSupervisor& supervisor = entry.second;
      const bool reported = !supervisor.adopted && !supervisor.crashed;
      return supervisor.gone && dispatcher_->settle({entry.first, supervisor.lifecycle.state(),
                                                     reported, supervisor.adopted});
    });
    const Round round = dispatcher_->next_round();
    const bool server_dies = !calm_ && dice_.one_in(10);
    for (const Assignment& start : round.starts) {
      const JobRow& job = start.job;
      const Strings& gpus = job.grant.value().gpus;
      require(std::ssize(gpus) == job.record.charter.roles.front().replicas, "it has too few GPUs");
      for (const auto& [ticket, other] : supervisors_) {
        require(ticket != job.ticket, "a job has two supervisors");
        require(std::ranges::find_first_of(gpus, other.gpus) == gpus.end(), "a GPU is shared");
      }
      supervisors_.emplace(job.ticket,
                           FakeSupervisor{.id = job.record.id,
                                          .lifecycle = Lifecycle(job.record.charter, job.state),
                                          .gpus = gpus,
                                          .gone = server_dies});
    }
    if (server_dies) {
      restart();
      return;
    }
    for (const auto& [ticket, order] : round.orders) apply(supervisors_.at(ticket), order);
  }

  void advance_one() {
    if (supervisors_.empty()) return;
    FakeSupervisor& supervisor =
        std::next(supervisors_.begin(), dice_.below(static_cast<int>(supervisors_.size())))->second;
    if (supervisor.gone) return;
    if (!calm_ && dice_.one_in(40)) {
      supervisor.gone = supervisor.crashed = true;
      doomed_.insert(supervisor.id);
    } else if (!std::exchange(supervisor.began, true)) {
      apply(supervisor, Admitted{});
    } else {
      const auto [run, stopped] = *supervisor.live.begin();
      supervisor.live.erase(run);
      const bool fails = !stopped && dice_.one_in(8);
      if (fails && ++failures_[supervisor.id] > 1) doomed_.insert(supervisor.id);
      if (!stopped)
        apply(supervisor, fails ? Event(ReplicaFailed{run}) : Event(ReplicaSucceeded{run}));
      apply(supervisor, ReplicaEnded{run});
    }
  }

  void apply(FakeSupervisor& supervisor, const Event& event) {
    if (supervisor.gone) return;
    for (const Effect& effect : supervisor.lifecycle.apply(event, now())) {
      if (const auto* open = std::get_if<OpenAttempt>(&effect)) {
        require(open->attempt == ++attempts_[supervisor.id], "an attempt ran twice");
      }
      if (const auto* start = std::get_if<StartReplica>(&effect))
        supervisor.live[start->run] = false;
      const auto* stop = std::get_if<StopReplica>(&effect);
      if (stop != nullptr && supervisor.live.contains(stop->run)) supervisor.live[stop->run] = true;
    }
    const Phase phase = supervisor.lifecycle.state().phase;
    supervisor.gone = is_final(phase) || is_parked(phase);
    if (phase == Phase::kSucceeded) ++successes_[supervisor.id];
  }

  Dice dice_;
  std::string home_;
  ServerSettings settings_{{8000, 0, 4}, {"0", "1", "2", "3"}};
  EventLog events_;
  std::optional<Dispatcher> dispatcher_;
  std::map<Ticket, FakeSupervisor> supervisors_;
  bool calm_ = false;
  Strings ids_;
  std::set<std::string> cancelled_;
  std::set<std::string> doomed_;  // Its supervisor crashed, or it failed more often than it may.
  std::map<std::string, int> attempts_;
  std::map<std::string, int> failures_;
  std::map<std::string, int> successes_;
};

TEST(Bursts, AreSeenHoweverSlowTheAnswersAreAndEndSoonAfterTheLast) {
  using std::chrono::milliseconds;
  Bursts bursts;
  Instant at = now();
  const auto serve = [&](int pause, int work) {
    const bool is_in_burst = bursts.note_request(at += milliseconds(pause));
    bursts.note_answer(at += milliseconds(work), is_in_burst);
    return bursts.end() > at;
  };
  EXPECT_FALSE(serve(0, 8));
  EXPECT_TRUE(serve(1, 8));
  EXPECT_TRUE(serve(1, 50));
  EXPECT_FALSE(serve(5, 0));
}

TEST(Dispatcher, LosesNoJobAndStartsNoneTwiceWhateverFails) {
  std::map<std::string, int> seen;
  for_all([&] { ServerStorm(any_int(0, 1 << 30)).run(seen); }, 20);
  for (const char* outcome : {"Succeeded", "Failed", "Cancelled", "preempted"}) {
    EXPECT_GT(seen[outcome], 0) << "the faults drawn never lead to " << outcome;
  }
}

}  // namespace
}  // namespace covey::testing
