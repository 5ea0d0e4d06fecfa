#include "core/lifecycle/events.h"

#include "base/json.h"

namespace covey {

COVEY_JSON_ENUM(Phase)
COVEY_JSON_ENUM(Stage)
COVEY_JSON_ENUM(Outcome)
COVEY_JSON_MEMBERS(ReplicaRun, role, index, attempt)
COVEY_JSON_MEMBERS(AgentFound, run)
COVEY_JSON_MEMBERS(ReplicaStarted, run, host, pids)
COVEY_JSON_MEMBERS(ReplicaSucceeded, run)
COVEY_JSON_MEMBERS(ReplicaFailed, run, failure)
COVEY_JSON_MEMBERS(Seat, library, rank)
COVEY_JSON_MEMBERS(ReplicaObserved, run, seats, swallowed, is_ready, awaits_peers)
COVEY_JSON_MEMBERS(ReplicaEnded, run)
COVEY_JSON_MEMBERS(CancelRequested, reason, grace, cause)
COVEY_JSON_MEMBERS(SuspendRequested, reason, requeue, cause)
COVEY_JSON_MEMBERS(StartRefused, reason)
COVEY_JSON_MEMBERS(Evicted, reason, cause)
COVEY_JSON_MEMBERS(Delayed, reason, is_queued)
COVEY_JSON_MEMBERS(Admitted, room, restarts_clock)
COVEY_JSON_MEMBERS(ScaleRequested, replicas, reason)
COVEY_JSON_MEMBERS(RoomChanged, replicas, reason, gpus)
COVEY_JSON_MEMBERS(StackGroup, count, who, where, frames, code, is_odd)
COVEY_JSON_MEMBERS(StacksTaken, request, groups)
COVEY_JSON_MEMBERS(GangEnded, phase, cause, reason, failure)
COVEY_JSON_MEMBERS(GangLost, pause, loss)
COVEY_JSON_MEMBERS(WindUpFailed, problem, spoils)
COVEY_JSON_MEMBERS(MirroredReplica, stage, outcome, host)
COVEY_JSON_MEMBERS(StatusMirrored, phase, delay, roles, restarts_clock)

Json event_to_json(const Event& event) { return tagged_json(event); }

std::optional<Event> event_from_json(const Json& json) { return from_tagged_json<Event>(json); }

}  // namespace covey
