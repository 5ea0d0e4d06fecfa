#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "core/lifecycle/charter.h"
#include "core/lifecycle/events.h"

namespace covey {

struct ReplicaState {
  Stage stage = Stage::kWaiting;
  Outcome outcome = Outcome::kOpen;
  int attempt = 0;
  std::optional<Instant> started;
  std::optional<Instant> restart_at;  // Set while it is due to run again on its own.
  bool awaits_rule = false;           // It failed, and a rule with `after` has yet to answer.
  bool has_agent = false;
  bool is_ready = false;
  bool awaits_peers = false;
  bool is_killed = false;
  int quick_restarts = 0;
  std::string host;
  std::vector<int> pids;
};

struct RoleState {
  bool released = false;  // Its dependencies were met in this attempt.
  std::vector<ReplicaState> replicas;
  std::vector<int> rule_uses;
};

// How the job will end, once its processes have gone.
struct Verdict {
  Phase phase = Phase::kFailed;
  Cause cause = Cause::kNone;
  std::string reason;
  bool blames_failure = false;  // The cause and the reason come from the last of State::failures.
  bool stopping = false;        // False while `finish` roles are given time.
};

enum class Alarm : uint8_t {
  kKill,
  kRestartReplica,
  kRestartJob,
  kRule,
  kTimeout,
  kStart,
  kFinish,
  kStillFinishing
};
constexpr auto names_of(Alarm) {
  return enum_names("kill", "restartReplica", "restartJob", "rule", "timeout", "start", "finish",
                    "stillFinishing");
}

// Timers are never withdrawn. One that has lost its point does nothing when it fires.
struct Timer {
  Instant due;
  Alarm alarm = Alarm::kKill;
  ReplicaRun run;
  size_t rule = 0;  // Among the role's rules followed by the job's.
};

// One start of the whole gang.
struct AttemptRecord {
  int attempt = 0;
  Instant started;
  int replicas = 0;
  std::optional<Instant> ended;
  Cause cause = Cause::kNone;
  std::string reason;
};

struct State {
  Phase phase = Phase::kQueued;
  int attempt = 0;       // The highest of any replica.
  int gang_attempt = 0;  // The attempt with which the whole gang last started.
  std::optional<Instant> started;
  std::optional<Instant> gang_started;
  std::optional<Instant> restart_at;
  std::optional<Instant> ended;
  std::optional<SuspendRequested> pause;  // While it is stopping for one, and while parked after.
  std::optional<Instant> parked_at;       // Also while the whole gang waits for room on a cluster.
  Duration time_parked{};                 // Since it first started, and before `parked_at`.
  std::string delay;
  std::string awaited;  // The role that has yet to become ready, in words.
  int preemptions = 0;
  int retries_used = 0;
  int infrastructure_retries_used = 0;
  int quick_restarts = 0;
  std::vector<int> rule_uses;
  std::vector<RoleState> roles;
  std::vector<Failure> failures;  // The latest ones, without those that they caused.
  std::optional<Verdict> verdict;
  std::vector<Timer> timers;  // A heap, earliest first.

  // The gang is stopping for a failure that looks second-hand. What follows is decided once all
  // have been heard.
  bool inquest = false;
  int wanted = 0;                       // Of the elastic role, once it has been scaled.
  std::optional<int> room;              // For that role. Absent: no known limit.
  std::string resize;                   // Why the job is restarting, if that is to change its size.
  std::vector<AttemptRecord> attempts;  // The latest ones.
  std::optional<Instant> lost_since;    // While it is getting back to Running.
  Duration time_lost{};
  std::vector<StacksTaken> stacks;           // The latest few, while it runs.
  std::map<std::string, std::string> seats;  // By "LIBRARY RANK", the replica that has it now.
  std::optional<Failure> swallowed;          // The first in this attempt.

  int takeovers = 0;  // How often its supervisor has been replaced.
  int quick_takeovers = 0;
  std::optional<Instant> last_takeover;
  std::vector<WindUpFailed> troubles;  // For a verdict that is still to come.
};

// Why the job ended, stopped or is restarting, in a sentence and in a word. Empty if there is
// nothing to say.
std::string reason_of(const State& state);
Cause cause_of(const State& state);

// Over all attempts, without time in a queue.
Duration running_time(const State& state, Instant now);

// The failure that ended the job, if one did.
const Failure* fatal_failure(const State& state);
// The failure that the gang is stopping or restarting for, if there is one.
const Failure* restarting_failure(const State& state);

std::vector<int> ranks_in(const Charter& charter, const State& state, size_t role, int replica);

int wanted_size(const ElasticRole& elastic, const State& state);

void to_json(Json& json, const State& value);
void from_json(const Json& json, State& value);

}  // namespace covey
