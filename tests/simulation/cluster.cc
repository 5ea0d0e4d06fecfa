#include "simulation/cluster.h"
#include <algorithm>
#include <array>
#include "runtime/agent/uplink.h"
#include "runtime/link/agent_table.h"
#include "runtime/supervisor/supervisor.h"
#include "simulation/network.h"

namespace covey::testing {
namespace {

using namespace std::chrono_literals;

struct Plot {
  int replicas = 1;
  bool is_remote = true;
  bool agents_stay = false;
  RetryScope scope = RetryScope::kJob;
  int retries = 0;
  int failing_runs = 0;  // Replica 0 fails this often.
  int lines = 3;
  Duration line_time = 1s;
  bool ignores_sigterm = false;
  bool is_encoded = true;  // Its messages and its journal.
};

Charter charter_for(const Plot& plot) {
  Charter charter{.roles = {{"worker", plot.replicas, Completion::kRequired, plot.replicas}},
                  .grace_period = 5s};
  charter.retries.max = plot.retries;
  charter.retries.scope = plot.scope;
  charter.retries.infrastructure = 2;
  return charter;
}

class FakeCluster;

// What the world knows of a run, whatever any supervisor has heard.
struct TrueRun {
  std::string printed;
  bool has_succeeded = false;
};

class FakeAgent {
 public:
  FakeAgent(FakeCluster& cluster, int index, int pid);
  FakeAgent(const FakeAgent&) = delete;
  FakeAgent& operator=(const FakeAgent&) = delete;
  ~FakeAgent();

  Uplink& uplink() { return uplink_; }

 private:
  void obey(AgentOrder& order);
  void print(int lines_left);
  void end();

  FakeCluster& cluster_;
  int index_;
  int attempt_ = 0;  // While a run lasts.
  Countdown work_;
  Uplink uplink_;
};

// One supervisor, from its start to its death.
class FakeProcess final : JobRecorder {
 public:
  explicit FakeProcess(FakeCluster& cluster);

  void serve(const ControlRequest& request) { supervisor_.serve(request); }
  // It dies in the middle of whatever it then does.
  void die_after(int writes) { writes_left_ = writes; }
  void die();

 private:
  class FakeTarget;

  bool survives_a_write();
  void record(const Event& event, Instant at, bool ends_job) override;
  void store(const Output& source, std::string_view bytes) override;
  uint64_t stored_earlier(const Output& source) override;
  void on_progress() override {}
  void on_over() override;

  FakeCluster& cluster_;
  std::shared_ptr<bool> is_dead_ = std::make_shared<bool>();
  std::optional<int> writes_left_;
  std::map<std::pair<int, int>, size_t> stored_earlier_;
  Supervisor supervisor_;
};

class FakeCluster {
 public:
  FakeCluster(int seed, const Plot& chosen)
      : dice(seed),
        plot(chosen),
        routes(static_cast<size_t>(plot.replicas)),
        live_(routes.size()),
        agents_(routes.size()) {
    for (Route& route : routes) route = {.latency = 1ms, .is_encoded = plot.is_encoded};
  }

  void start_supervisor() {
    const Stopwatch::Scope starting(clock.stopwatch, true);
    if (!supervisor && !is_over) supervisor = std::make_unique<FakeProcess>(*this);
    if (supervisor && is_cancelled) supervisor->serve(CancelRequested{"asked to"});
  }

  Lifecycle replay() {
    Lifecycle lifecycle(charter);
    if (std::exchange(has_had_supervisor_, true))
      journal.emplace_back(SupervisorReplaced{}, clock.now());
    for (const auto& [event, at] : journal) lifecycle.apply(event, at);
    return lifecycle;
  }

  void on_supervisor_gone() {
    clock.after({}, [this] { supervisor.reset(); });
    clock.after(replacement_time, [this] { start_supervisor(); });
  }

  void dial(int index, bool may_create, const std::shared_ptr<bool>& is_dead,
            const std::function<void(Dialled)>& done) {
    const Route& route = routes[static_cast<size_t>(index)];
    if (*is_dead) return;
    if (clock.now() < std::max(route.blocked_outward, route.blocked_inward)) {
      clock.after(5s, [done] { done({.problem = "timed out"}); });
      return;
    }
    if (!plot.is_remote && !may_create && !agent(index)) {
      done({.is_absent = true});
      return;
    }
    const auto out = std::make_shared<Lane<LinkOrder>>();
    const auto in = std::make_shared<Lane<LinkReport>>();
    lanes_.emplace_back(out, in);
    const auto reach = [=, this, &route] {
      auto far = std::make_unique<FakeWire<LinkReport, LinkOrder>>(clock, dice, route, in, out,
                                                                   [] { return false; });
      if (may_create && !agent(index))
        agent(index) = std::make_unique<FakeAgent>(*this, index, ++last_pid_);
      if (agent(index)) {
        agent(index)->uplink().accept(std::move(far));
      } else {
        far->send(NoAgent{}, {});
      }
    };
    const bool is_new = !plot.is_remote && !agent(index);
    if (plot.is_remote) {
      out->last_arrival = clock.now() + route.latency * dice.between(1, 100) / 100;
      clock.after(out->last_arrival - clock.now(), reach);
    } else {
      reach();
    }
    done({.wire = std::make_unique<FakeWire<LinkOrder, LinkReport>>(clock, dice, route, out, in,
                                                                    [is_dead] { return *is_dead; }),
          .is_new = is_new});
  }

  // What is on its way is lost.
  void cut_a_connection() {
    std::erase_if(lanes_,
                  [](const auto& pair) { return pair.first.expired() || pair.second.expired(); });
    if (lanes_.empty()) return;
    const auto [out, in] = lanes_[static_cast<size_t>(dice.below(static_cast<int>(lanes_.size())))];
    if (const auto lane = out.lock()) lane->close();
    if (const auto lane = in.lock()) lane->close();
  }

  std::unique_ptr<FakeAgent>& agent(int index) { return agents_[static_cast<size_t>(index)]; }

  void note_start(int index, int attempt) {
    require(runs.try_emplace({index, attempt}).second, "a run started twice");
    require(!live_[static_cast<size_t>(index)], "a replica ran twice at once");
    live_[static_cast<size_t>(index)] = true;
    ++starts_[index];
    // A whole gang's attempts share ports and files.
    if (plot.scope == RetryScope::kJob && live_count_ > 0)
      require(attempt == live_attempt_, "two attempts ran at once");
    live_attempt_ = attempt;
    ++live_count_;
  }

  void note_end(int index) {
    live_[static_cast<size_t>(index)] = false;
    --live_count_;
  }

  bool is_to_fail(int index) { return index == 0 && starts_[0] <= plot.failing_runs; }

  void require(bool holds, const char* violation) {
    if (!holds && result.violation.empty()) result.violation = violation;
  }

  SimulatedRun run() {
    start_supervisor();
    for (const Instant end = clock.now() + 10h; clock.now() < end && clock.step();) {
    }
    require(is_over, "the job never ended");
    require(std::ranges::none_of(agents_, [](const auto& one) { return one != nullptr; }),
            "an agent was left");
    const State state = replay().state();
    result.outcome = state.phase;
    result.takeovers = state.takeovers;
    result.supervisor_seconds = clock.stopwatch.seconds();
    require(!is_over || state.phase == told_outcome, "the outcome changed after it was told");
    for (const auto& [run, truth] : runs) {
      require(truth.printed.starts_with(logs[run]), "output was doubled or out of order");
      require(result.was_harmed || logs[run] == truth.printed, "output was lost");
    }
    for (int index = 0; state.phase == Phase::kSucceeded && index < plot.replicas; ++index)
      require(
          runs[{index, state.roles[0].replicas[static_cast<size_t>(index)].attempt}].has_succeeded,
          "a success was not real");
    if (result.was_harmed || is_cancelled) return result;
    require(state.phase == (plot.failing_runs <= plot.retries ? Phase::kSucceeded : Phase::kFailed),
            "the faults changed the outcome");
    require(starts_[0] == std::min(plot.failing_runs, plot.retries) + 1,
            "the faults cost a restart");
    return result;
  }

  FakeClock clock;
  Dice dice;
  Plot plot;
  Charter charter = charter_for(plot);
  std::vector<Route> routes;
  Duration replacement_time = 100ms;
  std::vector<std::pair<Event, Instant>> journal;

  std::map<std::pair<int, int>, std::string> logs;  // By replica and attempt, as is the next.
  std::map<std::pair<int, int>, TrueRun> runs;
  SimulatedRun result;
  Phase told_outcome = Phase::kQueued;
  bool is_over = false;
  bool is_cancelled = false;

 private:
  std::vector<std::pair<std::weak_ptr<Lane<LinkOrder>>, std::weak_ptr<Lane<LinkReport>>>> lanes_;
  std::vector<bool> live_;
  std::map<int, int> starts_;
  int live_count_ = 0;
  int live_attempt_ = 0;
  int last_pid_ = 0;
  bool has_had_supervisor_ = false;
  std::vector<std::unique_ptr<FakeAgent>> agents_;

 public:
  std::unique_ptr<FakeProcess> supervisor;
};

FakeAgent::FakeAgent(FakeCluster& cluster, int index, int pid)
    : cluster_(cluster),
      index_(index),
      work_(cluster.clock),
      uplink_(cluster.clock, {kRemoteHoldTime, cluster.plot.is_remote, pid},
              {[this](AgentOrder& order) { obey(order); }, [] {},
               [this] { work_.set(1ms, [this] { cluster_.agent(index_).reset(); }); }}) {}

FakeAgent::~FakeAgent() {
  if (attempt_ != 0) cluster_.note_end(index_);
}

void FakeAgent::obey(AgentOrder& order) {
  if (const auto* launch = std::get_if<LaunchReplica>(&order)) {
    attempt_ = launch->processes.at(0).id.attempt;
    cluster_.note_start(index_, attempt_);
    work_.set(cluster_.plot.line_time / 4, [this] {
      uplink_.send(ProcessesStarted{"node"});
      print(cluster_.plot.lines);
    });
  }
  if (std::holds_alternative<Kill>(order) ||
      (std::holds_alternative<Terminate>(order) && !cluster_.plot.ignores_sigterm))
    work_.set(10ms, [this] { end(); });
}

void FakeAgent::print(int lines_left) {
  const ProcessId id{attempt_, "worker", index_, "0"};
  TrueRun& run = cluster_.runs[{index_, attempt_}];
  if (lines_left > 0) {
    const std::string line = "line " + std::to_string(lines_left) + "\n";
    run.printed += line;
    uplink_.send(Output{id}, line);
    work_.set(cluster_.plot.line_time * cluster_.dice.between(1, 100) / 100,
              [this, lines_left] { print(lines_left - 1); });
  } else if (cluster_.is_to_fail(index_)) {
    uplink_.send(ProcessFailed{
        {.cause = Cause::kExit, .who = id, .at = cluster_.clock.now(), .exit_code = 1}});
  } else {
    run.has_succeeded = true;
    uplink_.send(ProcessesSucceeded{});
    work_.set(1ms, [this] { end(); });
  }
}

void FakeAgent::end() {
  attempt_ = 0;
  cluster_.note_end(index_);
  uplink_.end_run(cluster_.plot.agents_stay);
}

class FakeProcess::FakeTarget final : public Target {
 public:
  FakeTarget(FakeProcess& process, TargetListener& listener)
      : process_(process), agents_(process.cluster_.clock, listener, {}) {}

  void open_attempt(const OpenAttempt& /*opening*/) override {}
  void start(const ReplicaRun& run) override { adopt(new_run(run)); }

  void adopt(const AdoptReplica& start) override {
    process_.survives_a_write();
    FakeCluster& cluster = process_.cluster_;
    const auto dial = [&cluster, index = start.run.index, is_dead = process_.is_dead_](
                          bool may_create, const auto& done) {
      cluster.dial(index, may_create, is_dead, done);
    };
    agents_.start(start, 0,
                  {dial, "worker", "node",
                   cluster.plot.is_remote ? std::optional(kRemoteHoldTime) : std::nullopt},
                  {.processes = {{{start.run.attempt}}}});
  }

  void stop(const ReplicaRun& run) override { tell(run, Terminate{}); }
  void kill(const ReplicaRun& run) override { tell(run, Kill{}); }
  int tell_agents(const AgentOrder& order) override { return agents_.tell_all(order); }

 private:
  void tell(const ReplicaRun& run, const AgentOrder& order) {
    process_.survives_a_write();
    if (AgentLink* agent = agents_.find(run)) agent->send(order);
  }

  FakeProcess& process_;
  AgentTable agents_;
};

FakeProcess::FakeProcess(FakeCluster& cluster)
    : cluster_(cluster), supervisor_(cluster.clock, cluster.replay(), *this) {
  const Stopwatch::Scope faking(cluster.clock.stopwatch, false);
  for (const auto& [run, text] : cluster.logs) stored_earlier_[run] = text.size();
  cluster.clock.after({}, [this, is_dead = is_dead_] {
    if (*is_dead) return;
    const Stopwatch::Scope beginning(cluster_.clock.stopwatch, true);
    if (supervisor_.is_over()) {
      on_over();
    } else {
      supervisor_.begin(std::make_unique<FakeTarget>(*this, supervisor_));
    }
  });
}

void FakeProcess::die() {
  if (!std::exchange(*is_dead_, true)) cluster_.on_supervisor_gone();
}

bool FakeProcess::survives_a_write() {
  if (writes_left_ && (*writes_left_)-- == 0) die();
  return !*is_dead_;
}

void FakeProcess::record(const Event& event, Instant at, bool /*ends_job*/) {
  if (!survives_a_write()) return;
  cluster_.journal.emplace_back(
      cluster_.plot.is_encoded ? event_from_json(Json::parse(dump(event_to_json(event)))).value()
                               : event,
      at);
  survives_a_write();
}

void FakeProcess::store(const Output& source, std::string_view bytes) {
  const Stopwatch::Scope faking(cluster_.clock.stopwatch, false);
  if (survives_a_write() && source.id.role == "worker")
    cluster_.logs[{source.id.replica, source.id.attempt}] += bytes;
}

uint64_t FakeProcess::stored_earlier(const Output& source) {
  const Stopwatch::Scope faking(cluster_.clock.stopwatch, false);
  return stored_earlier_[{source.id.replica, source.id.attempt}];
}

void FakeProcess::on_over() {
  if (!survives_a_write()) return;
  cluster_.is_over = true;
  cluster_.told_outcome = supervisor_.lifecycle().state().phase;
  cluster_.clock.after({}, [&cluster = cluster_] { cluster.supervisor.reset(); });
}

// Two that are not harmful are together shorter than an agent's hold time.
void inject(FakeCluster& cluster, bool is_harmful) {
  Dice& dice = cluster.dice;
  const int index = dice.below(cluster.plot.replicas);
  Route& route = cluster.routes[static_cast<size_t>(index)];
  const Duration outage = dice.between(0, is_harmful ? 300 : 8) * 1s;
  switch (dice.below(cluster.plot.is_remote ? 8 : 4)) {
    case 0:
    case 1:
      cluster.replacement_time = outage + 1ms;
      if (cluster.supervisor) cluster.supervisor->die_after(dice.below(6));
      break;
    case 2:
      cluster.replacement_time = outage + 1ms;
      if (cluster.supervisor) cluster.supervisor->die();
      break;
    case 3:
      if (is_harmful) cluster.agent(index).reset();
      break;
    case 4:
      cluster.cut_a_connection();
      break;
    case 5:
      cluster.clock.freeze(dice.between(1, 3600) * 1s);
      break;
    default:
      if (!dice.one_in(3)) route.blocked_outward = cluster.clock.now() + outage;
      if (!dice.one_in(3)) route.blocked_inward = cluster.clock.now() + outage;
  }
}

}  // namespace

SimulatedRun simulate_faults(int seed) {
  Dice dice(~seed);
  const Plot plot{
      .replicas = dice.between(1, 4),
      .is_remote = !dice.one_in(3),
      .agents_stay = dice.one_in(2),
      .scope = dice.any<RetryScope>(),
      .retries = dice.below(3),
      .failing_runs = dice.below(3),
      .lines = dice.below(6),
      .line_time = std::array<Duration, 3>{10ms, 1s, 40s}.at(static_cast<size_t>(dice.below(3))),
      .ignores_sigterm = dice.one_in(3),
      .is_encoded = seed % 16 == 0};
  FakeCluster cluster(seed, plot);
  for (Route& route : cluster.routes) {
    if (plot.is_remote)
      route = {dice.one_in(3) ? Duration(2s) : 2ms, dice.one_in(2) ? 5 : 0, plot.is_encoded};
  }
  const bool is_harmful = cluster.result.was_harmed = dice.one_in(3);
  const Duration span = (plot.lines + 1) * plot.line_time * (plot.failing_runs + 1);
  for (int faults = dice.between(1, is_harmful ? 6 : 2); faults > 0; --faults)
    cluster.clock.after(span * dice.below(1000) / 1000,
                        [&cluster, is_harmful] { inject(cluster, is_harmful); });
  if (dice.one_in(8)) {
    cluster.clock.after(span * dice.below(1000) / 1000, [&cluster] {
      cluster.is_cancelled = true;
      if (cluster.supervisor) cluster.supervisor->serve(CancelRequested{"asked to"});
    });
  }
  return cluster.run();
}

SimulatedRun simulate_size(int nodes) {
  FakeCluster cluster(
      1, {.replicas = nodes, .retries = 1, .failing_runs = 1, .lines = 20, .line_time = 10s});
  cluster.clock.after(30s, [&cluster] { cluster.supervisor->die(); });
  return cluster.run();
}

}  // namespace covey::testing
