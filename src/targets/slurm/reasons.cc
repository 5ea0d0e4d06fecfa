#include "targets/slurm/reasons.h"

#include <array>

#include "base/format.h"

namespace covey {
namespace {

// By the start of the reason, in lower case. The first that fits counts; {} is the job's number.
constexpr std::array<std::pair<std::string_view, std::string_view>, 24> kWaitReasons{{
    {"resources", "it is next, and waits for other jobs to free what it asks for"},
    {"priority", "jobs of higher priority are ahead of it"},
    {"dependencynever", "a job that it depends on has failed, so it will never start"},
    {"dependency", "it waits for a job that it depends on"},
    {"begintime", "it may not start yet, as for a short while after a requeue"},
    {"cleaning", "its last run is still being cleaned up"},
    {"jobhelduser", "it is held, until `scontrol release {}`"},
    {"jobheldadmin", "it is held, until an administrator runs `scontrol release {}`"},
    {"jobholdmaxrequeue", "it was requeued too often, and is held until `scontrol release {}`"},
    {"job requeued in held", "it is held, until `scontrol release {}`"},
    {"launch failed", "a node failed to launch it, and it is held until `scontrol release {}`"},
    {"partitiondown", "its partition is down"},
    {"partitioninactive", "its partition is inactive"},
    {"partitiontimelimit", "its time limit is over the partition's; set a lower `timeLimit`"},
    {"partitionnodelimit", "its partition does not allow or have that many nodes"},
    {"partitionconfig", "it asks for more than its partition allows"},
    {"reqnodenotavail", "nodes that it needs are down, drained or reserved for maintenance"},
    {"nodes required", "nodes that it needs are down, drained or kept for another partition"},
    {"nodedown", "a node that it needs is down"},
    {"badconstraints", "no nodes satisfy its `constraint` and resources"},
    {"reservation", "its reservation has not begun, or is full"},
    {"licenses", "it waits for a licence"},
    {"invalidaccount", "its `account` is not valid"},
    {"invalidqos", "its `qos` is not valid"},
}};

std::string meaning_of(const QueueEntry& job) {
  const std::string reason = lower(job.reason);
  for (const auto& [start, meaning] : kWaitReasons) {
    if (reason.starts_with(start)) return replace_all(meaning, "{}", job.id);
  }
  const char* owner = reason.starts_with("qos") ? "QoS" : "account";
  if (contains(reason, "notallowed")) return format("its partition does not admit its {}", owner);
  if (!reason.starts_with("qos") && !reason.starts_with("assoc") && !reason.starts_with("max"))
    return "the Reason Codes of `man squeue` say more";
  if (contains(reason, "perjob") || contains(reason, "pernode") || reason.starts_with("qosmin"))
    return format("what it asks for is outside the limits of its {}, so it cannot start", owner);
  if (contains(reason, "minutes") && !contains(reason, "runminutes"))
    return format("its {} has too little computing time left", owner);
  return format("a limit of its {} is reached, until other jobs end", owner);
}

}  // namespace

std::string explain_wait(const QueueEntry& job) {
  if (job.state == "SUSPENDED" || job.state == "STOPPED")
    return format("Slurm has suspended job {}: its processes are frozen until it is resumed",
                  job.id);
  if (job.state == "CONFIGURING")
    return format("Slurm job {} has its nodes, which are being made ready", job.id);
  const bool waits =
      job.state == "PENDING" || job.state.ends_with("_HOLD") || job.state == "SPECIAL_EXIT";
  if (!waits || job.reason == "None") return "";
  return format("Slurm job {} is pending ({}): {}", job.id, job.reason, meaning_of(job));
}

std::optional<GangEnded> verdict_of_slurm(const QueueEntry& job) {
  const auto failed = [&](Cause cause, const char* what) {
    return GangEnded{Phase::kFailed, cause, format("Slurm job {} {}", job.id, what)};
  };
  const std::string& state = job.state;
  if (state == "CANCELLED") {
    return GangEnded{Phase::kCancelled, Cause::kCancelled,
                     format("Slurm job {} was cancelled with scancel", job.id)};
  }
  if (state == "TIMEOUT") return failed(Cause::kTimeout, "reached its time limit");
  if (state == "DEADLINE") return failed(Cause::kTimeout, "could not end by its deadline");
  if (state == "NODE_FAIL" || state == "BOOT_FAIL") return failed(Cause::kNodeLost, "lost a node");
  if (state == "PREEMPTED") return failed(Cause::kPreempted, "was preempted, and not requeued");
  if (state == "OUT_OF_MEMORY") return failed(Cause::kOutOfMemory, "ran out of memory");
  if (state == "FAILED" || state == "COMPLETED")
    return failed(Cause::kUnknown, "ended without a last word from its supervisor");
  return std::nullopt;
}

}  // namespace covey
