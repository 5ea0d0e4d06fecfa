#pragma once

// What happens to a job, and what the lifecycle wants done about it.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/json_fwd.h"
#include "core/lifecycle/failure.h"
#include "core/lifecycle/phase.h"
#include "core/lifecycle/stack_group.h"

namespace covey {

// One run of one replica. `role` is the role's position in the job.
struct ReplicaRun {
  size_t role = 0;
  int index = 0;
  int attempt = 0;

  auto operator<=>(const ReplicaRun&) const = default;
};

struct Admitted {
  static constexpr const char* kType = "admitted";
  std::optional<int> room;      // As in RoomChanged.
  bool restarts_clock = false;  // Its earlier running time does not count against its timeout.
};
// The run has an agent, which may launch it from now on. No other is ever made for it.
struct AgentFound {
  static constexpr const char* kType = "agent";
  ReplicaRun run;
};

struct ReplicaStarted {
  static constexpr const char* kType = "started";
  ReplicaRun run;
  std::string host;
  std::vector<int> pids;
};
// Every main process of the replica has exited with 0. Helpers may still be running.
struct ReplicaSucceeded {
  static constexpr const char* kType = "succeeded";
  ReplicaRun run;
};
struct ReplicaFailed {
  static constexpr const char* kType = "failed";
  ReplicaRun run;
  Failure failure;
};
// A rank that a process has taken in the planned world.
struct Seat {
  std::string library;
  int rank = 0;
};
// What the replica's Python processes have let on while it runs.
struct ReplicaObserved {
  static constexpr const char* kType = "observed";
  ReplicaRun run;
  std::vector<Seat> seats;
  std::optional<Failure> swallowed;  // An exception after which its command still exited with 0.
  bool is_ready = false;
  // It is stopping and its ranks are gone. What is left serves the ranks of other replicas.
  bool awaits_peers = false;
};
// Nothing of the replica is left. A target reports this exactly once for each StartReplica.
struct ReplicaEnded {
  static constexpr const char* kType = "ended";
  ReplicaRun run;
};
struct CancelRequested {
  static constexpr const char* kType = "cancel";
  std::string reason;
  std::optional<Duration> grace;  // Shortens the job's grace period.
  Cause cause = Cause::kCancelled;
};
// Stops the job without ending it, at no cost in retries. Admitted starts it again.
struct SuspendRequested {
  static constexpr const char* kType = "suspend";
  std::string reason;
  bool requeue = false;             // It needs no ResumeRequested.
  Cause cause = Cause::kPreempted;  // Of a requeue.
};
struct ResumeRequested {
  static constexpr const char* kType = "resume";
};
// What the job needs could not be had, so it is never admitted.
struct StartRefused {
  static constexpr const char* kType = "refused";
  std::string reason;
};
// The cluster takes back what the job runs on, for good. It fails, after its grace period.
struct Evicted {
  static constexpr const char* kType = "evicted";
  std::string reason;
  Cause cause = Cause::kPreempted;
};
// Why something that was to start has not, or with an empty `reason` that nothing holds it up now.
struct Delayed {
  static constexpr const char* kType = "delayed";
  std::string reason;
  bool is_queued = false;  // The whole gang waits for room, which does not count as running time.
};
// The elastic role is to have this many replicas, as far as there is room.
struct ScaleRequested {
  static constexpr const char* kType = "scale";
  int replicas = 0;
  std::string reason;
};
// There is room for this many replicas of the elastic role.
struct RoomChanged {
  static constexpr const char* kType = "room";
  int replicas = 0;
  std::string reason;
  Strings gpus;  // From a server: all that the job now has.
};
// An answer, which reaches whoever asked by way of the journal.
struct StacksTaken {
  static constexpr const char* kType = "stacks";
  std::string request;
  std::vector<StackGroup> groups;
};
struct Tick {
  static constexpr const char* kType = "tick";
};
// Nobody will take its place.
struct SupervisorLost {
  static constexpr const char* kType = "supervisorLost";
};

// A new supervisor carries on from the journal.
struct SupervisorReplaced {
  static constexpr const char* kType = "supervisorReplaced";
};

// Nothing of the job is left, and no supervisor can say so. It ends thus, unless it has a verdict.
struct GangEnded {
  static constexpr const char* kType = "gangEnded";
  Phase phase = Phase::kFailed;
  Cause cause = Cause::kNone;
  std::string reason;
  std::optional<Failure> failure;  // To be blamed.
};

// The same for a job that can start again.
struct GangLost {
  static constexpr const char* kType = "gangLost";
  SuspendRequested pause;
  std::string loss;  // If given, the detail of a lost node, which counts against the retries.
};

// Goes into the verdict, once there is one. It may also come after the end.
struct WindUpFailed {
  static constexpr const char* kType = "windUpFailed";
  std::string problem;
  bool spoils = false;  // It turns a success into a failure.
};

struct MirroredReplica {
  Stage stage = Stage::kStarting;
  Outcome outcome = Outcome::kOpen;
  std::string host;

  bool operator==(const MirroredReplica&) const = default;
};

// What another operator says of a job that it runs. Nothing is decided from it.
struct StatusMirrored {
  static constexpr const char* kType = "mirrored";
  Phase phase = Phase::kStarting;
  std::string delay;
  std::vector<std::vector<MirroredReplica>> roles;
  bool restarts_clock = false;

  bool operator==(const StatusMirrored&) const = default;
};

using Event = std::variant<Admitted, AgentFound, ReplicaStarted, ReplicaSucceeded, ReplicaFailed,
                           ReplicaObserved, ReplicaEnded, CancelRequested, SuspendRequested,
                           ResumeRequested, StartRefused, Evicted, Delayed, ScaleRequested,
                           RoomChanged, StacksTaken, Tick, SupervisorLost, SupervisorReplaced,
                           GangEnded, GangLost, WindUpFailed, StatusMirrored>;

Json event_to_json(const Event& event);
std::optional<Event> event_from_json(const Json& json);

void to_json(Json& json, const ReplicaRun& value);
void from_json(const Json& json, ReplicaRun& value);
void to_json(Json& json, const Seat& value);
void from_json(const Json& json, Seat& value);
void to_json(Json& json, const CancelRequested& value);
void from_json(const Json& json, CancelRequested& value);
void to_json(Json& json, const SuspendRequested& value);
void from_json(const Json& json, SuspendRequested& value);
void to_json(Json& json, const ScaleRequested& value);
void from_json(const Json& json, ScaleRequested& value);
void to_json(Json& json, const RoomChanged& value);
void from_json(const Json& json, RoomChanged& value);
void to_json(Json& json, const Phase& value);
void from_json(const Json& json, Phase& value);
void to_json(Json& json, const Stage& value);
void from_json(const Json& json, Stage& value);
void to_json(Json& json, const Outcome& value);
void from_json(const Json& json, Outcome& value);
void to_json(Json& json, const WindUpFailed& value);
void from_json(const Json& json, WindUpFailed& value);
void to_json(Json& json, const StacksTaken& value);
void from_json(const Json& json, StacksTaken& value);

// The whole gang starts anew: nothing of the last attempt runs, and its rendezvous is void.
struct OpenAttempt {
  int attempt = 0;
  int size = 0;             // Of the elastic role, or 0 if there is none.
  int wanted = 0;           // What its size would be, were there room.
  Strings shunned;          // Machines on which it keeps failing.
  bool is_adopted = false;  // An earlier supervisor opened it, and its replicas may be running.
};
struct StartReplica {
  ReplicaRun run;
};
// An earlier supervisor was told to start this run, and may have done so.
struct AdoptReplica {
  ReplicaRun run;
  bool may_launch =
      false;  // Nothing shows that it has started, so its agent may still need an order.
  bool may_create = false;  // And it has not had an agent yet.
  bool is_settled = false;  // It has an outcome, so its going is no loss.
  bool has_started = false;
};

struct StopReplica {
  ReplicaRun run;
};
struct KillReplica {
  ReplicaRun run;
};
// A line for the job's log.
struct Announce {
  std::string text;
};

using Effect =
    std::variant<OpenAttempt, StartReplica, AdoptReplica, StopReplica, KillReplica, Announce>;

}  // namespace covey
