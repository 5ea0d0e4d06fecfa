#pragma once

// A job's state machine. It does no I/O and reads no clock, so a supervisor, a replay of a journal
// and a simulation all get the same answers.
//
// Invariants: a replica never runs twice at once; a new attempt opens only when every replica of
// the last one has ended; the phase turns final only when no replica is live. An event about a run
// that is over changes nothing. Apart from stopping or starting the gang, an event costs time in
// the number of roles, not of replicas.

#include <optional>
#include <string>
#include <vector>

#include "core/lifecycle/charter.h"
#include "core/lifecycle/events.h"
#include "core/lifecycle/state.h"

namespace covey {

class Lifecycle {
 public:
  explicit Lifecycle(Charter charter);
  Lifecycle(Charter charter, State state);

  // The caller records `event` before it carries out the effects.
  std::vector<Effect> apply(const Event& event, Instant now);

  // What a new supervisor has to do first.
  std::vector<Effect> adoption() const;

  // When the caller should next apply a Tick.
  std::optional<Instant> deadline() const;

  const State& state() const { return state_; }
  const Charter& charter() const { return charter_; }

  ReplicaRun run_of(const ProcessId& who) const;
  // The first rank whose replica has succeeded, as a failure, for when its peers turn out to miss
  // it.
  std::optional<Failure> deserter() const;

 private:
  // Counts of a role's replicas.
  struct Tally {
    int live = 0;
    int starting = 0;
    int started = 0;
    int ready = 0;
    int awaiting_peers = 0;
    int succeeded = 0;
    int settled = 0;  // Has an outcome and will not run again.
  };
  // What a rule is to answer.
  struct Occasion {
    Trigger trigger;
    ReplicaRun run;
    std::string text;
    const Failure* failure = nullptr;
  };

  void handle(const Admitted& event);
  void handle(const ReplicaStarted& event);
  void handle(const ReplicaSucceeded& event);
  void handle(const ReplicaFailed& event);
  void handle(const ReplicaEnded& event);
  void handle(const CancelRequested& event);
  void handle(const SuspendRequested& event);
  void handle(const ResumeRequested& event);
  void handle(const StartRefused& event);
  void handle(const Evicted& event);
  void handle(const Delayed& event);
  void handle(const StacksTaken& event);
  void handle(const Tick& event);

  void fail(const ReplicaRun& run, const Failure& failure);
  void answer_failure(const ReplicaRun& run, const Failure& failure);
  void fire(const Timer& timer);
  void advance();

  // Rules and retries: rules.cc.
  void respond(const Occasion& occasion);
  std::optional<size_t> find_rule(const Occasion& occasion);
  const Rule& rule_at(size_t role, size_t index) const;
  int& rule_uses(size_t role, size_t index);
  void follow_rule(size_t index, const Occasion& occasion);
  void fire_delayed_rule(const Timer& timer);
  void restart_if_affordable(Action action, const Occasion& occasion);
  void restart(Action action, const Occasion& occasion, const std::string& count);
  Duration backoff(int& quick_restarts, std::optional<Instant> started) const;
  void conclude_from(Phase phase, const Occasion& occasion, const std::string& remark = {});

  // blame.cc.
  void handle(const ReplicaObserved& event);
  bool may_hold_inquest() const;
  void hear_late_failure(const ReplicaRun& run, const Failure& failure);
  void close_inquest();
  Strings shunned_hosts() const;
  void begin_record();
  void end_record();

  // absence.cc.
  void handle(const AgentFound& event);
  void handle(const SupervisorLost& event);
  void handle(const SupervisorReplaced& event);
  void handle(const GangEnded& event);
  void handle(const GangLost& event);
  void handle(const WindUpFailed& event);
  void handle(const StatusMirrored& event);
  void add_troubles_to_verdict();
  std::vector<ReplicaRun> live_runs() const;

  // elastic.cc.
  void handle(const ScaleRequested& event);
  void handle(const RoomChanged& event);
  bool is_elastic(size_t role) const;
  int due_size() const;
  void follow_size(const std::string& reason);
  void take_size(int replicas);

  void end_queueing();
  void open_attempt();
  void park();
  // One that runs, and for whose readiness another waits. Null if there is none.
  const RoleCharter* unready_role() const;
  void release_roles();
  void judge();
  void conclude(Verdict verdict);
  void start(size_t role, int index);
  void stop(const ReplicaRun& run, Duration grace);
  void end_mutual_wait();
  void stop_all(Duration grace);
  void schedule_restart(const ReplicaRun& run, Instant due);
  void set_timer(Timer timer);
  void announce(std::string text);

  ReplicaState* find(const ReplicaRun& run);
  ReplicaState& replica_of(const ReplicaRun& run);
  std::string name_of_replica(const ReplicaRun& run) const;
  bool gang_is_stopping() const;
  int total(int Tally::* count) const;
  void count(size_t role, const ReplicaState& replica, int sign);

  // Every change to a replica goes through here, which keeps the tallies true.
  template <typename Change>
  void update(const ReplicaRun& run, Change change) {
    ReplicaState& replica = replica_of(run);
    count(run.role, replica, -1);
    change(replica);
    count(run.role, replica, +1);
  }

  Charter charter_;  // With the elastic role at its present size.
  State state_;
  std::vector<Tally> tallies_;
  Instant now_;
  std::vector<Effect> effects_;
};

// The state that `event` leads to, for a caller that has no effects to carry out.
State state_after(const Charter& charter, State state, const Event& event, Instant now);

}  // namespace covey
