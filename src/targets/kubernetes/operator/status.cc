#include "targets/kubernetes/operator/status.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/volcano_status.h"

namespace covey {
namespace {

using JobStage = Progress::Status;

std::string with_reason(const std::string& text, const Progress& progress) {
  if (progress.reason.empty()) return text + ".";
  return format("{}: {}", text, message_of(progress));
}

// One entry for each type. An entry that changes moves to the end.
class Conditions {
 public:
  Conditions(Json& status, Instant now, bool has_update_time)
      : list_(status["conditions"]), now_(format_api_time(now)), has_update_time_(has_update_time) {
    if (!list_.is_array()) list_ = Json::array();
  }

  bool holds(std::string_view type) {
    const auto found = find(type);
    return found != list_.end() && text_in(*found, {"status"}) == "True";
  }

  void set(std::string_view type, bool is_true, const std::string& reason,
           const std::string& message) {
    if (find(type) != list_.end() && holds(type) == is_true) return;
    remove(type);
    list_.push_back({{"type", type},
                     {"status", is_true ? "True" : "False"},
                     {"reason", reason},
                     {"message", message},
                     {"lastTransitionTime", now_}});
    if (has_update_time_) list_.back()["lastUpdateTime"] = now_;
  }

  void remove(std::string_view type) {
    if (const auto found = find(type); found != list_.end()) list_.erase(found);
  }

 private:
  Json::iterator find(std::string_view type) {
    return std::find_if(list_.begin(), list_.end(),
                        [&](const Json& entry) { return text_in(entry, {"type"}) == type; });
  }

  Json& list_;
  std::string now_;
  bool has_update_time_;
};

std::string reason_for_failure(const JobHead& head, const Progress& progress) {
  const std::string kind(head.kind->kind);
  if (progress.stage == JobStage::kInvalid) return kind + "FailedValidation";
  const bool runs_batch_jobs = head.family == Family::kMpiSsh || head.family == Family::kTrainer;
  if (runs_batch_jobs && progress.cause == Cause::kTimeout) return "DeadlineExceeded";
  if (head.family == Family::kTrainer)
    return progress.retries > 0 ? "ReachedMaxRestarts" : "FailedJobs";
  if (kind == "MPIJob" && progress.cause == Cause::kNodeLost) return "MPIJobEvicted";
  const bool has_exited = progress.cause == Cause::kExit || progress.cause == Cause::kException ||
                          progress.cause == Cause::kSignal || progress.cause == Cause::kOutOfMemory;
  return runs_batch_jobs && has_exited ? "BackoffLimitExceeded" : kind + "Failed";
}

void write_kubeflow_conditions(const JobHead& head, const Progress& progress, Conditions& all) {
  const std::string kind(head.kind->kind);
  const std::string job = kind + " " + head.name;
  const auto turn_on = [&](const char* type, const std::string& message) {
    all.set(type, true, kind + type, message);
  };
  const auto stop_running = [&](const std::string& reason, const std::string& message) {
    all.remove("Restarting");
    if (all.holds("Running")) all.set("Running", false, reason, message);
  };
  turn_on("Created", job + " is created.");
  if (progress.stage != JobStage::kSuspended && all.holds("Suspended"))
    all.set("Suspended", false, kind + "Resumed", job + " is resumed.");
  switch (progress.stage) {
    case JobStage::kCreated:
      break;
    case JobStage::kRunning:
      all.remove("Restarting");
      turn_on("Running", job + " is running.");
      break;
    case JobStage::kRestarting:
      all.remove("Running");
      turn_on("Restarting", with_reason(job + " is restarting", progress));
      break;
    case JobStage::kSuspended:
      stop_running(kind + "Suspended", job + " is suspended.");
      turn_on("Suspended", job + " is suspended.");
      break;
    case JobStage::kSucceeded:
      stop_running(kind + "Succeeded", job + " is no longer running.");
      turn_on("Succeeded", job + " successfully completed.");
      break;
    default:
      stop_running(kind + "Failed", job + " is no longer running.");
      all.set("Failed", true, reason_for_failure(head, progress),
              with_reason(job + " has failed", progress));
  }
}

void write_kubeflow_status(const JobHead& head, const Progress& progress, Json& status,
                           Instant now) {
  Conditions conditions(status, now, true);
  write_kubeflow_conditions(head, progress, conditions);
  Json replicas = Json::object();
  for (const RoleProgress& role : progress.roles) {
    Json& counts = replicas[role.type] = Json::object();
    put_count(counts, "active", role.running);
    put_count(counts, "succeeded", role.succeeded);
    put_count(counts, "failed", role.failed);
    counts["selector"] = role.selector;
  }
  status["replicaStatuses"] = std::move(replicas);
  if (progress.started) status["startTime"] = format_api_time(*progress.started);
  if (progress.has_ended() && !status.contains("completionTime"))
    status["completionTime"] = format_api_time(now);
}

// Each role stands for one batch Job.
void write_trainer_status(const JobHead& head, const Progress& progress, Json& status,
                          Instant now) {
  const bool is_suspended = progress.stage == JobStage::kSuspended;
  Conditions conditions(status, now, false);
  if (is_suspended) conditions.set("Suspended", true, "Suspended", "TrainJob is suspended");
  if (!is_suspended && conditions.holds("Suspended"))
    conditions.set("Suspended", false, "Resumed", "TrainJob is resumed");
  if (progress.stage == JobStage::kSucceeded) {
    conditions.set("Complete", true, "AllJobsCompleted", "TrainJob completed successfully");
  } else if (progress.has_ended()) {
    conditions.set("Failed", true, reason_for_failure(head, progress),
                   with_reason("TrainJob has failed", progress));
  }
  if (status["conditions"].empty()) status.erase("conditions");
  status.erase("jobsStatus");
  for (const RoleProgress& role : progress.roles) {
    const bool is_ready = role.running > 0 && role.running + role.succeeded == role.replicas;
    status["jobsStatus"].push_back({{"name", role.type},
                                    {"ready", is_ready ? 1 : 0},
                                    {"succeeded", role.succeeded == role.replicas ? 1 : 0},
                                    {"failed", progress.has_ended() && role.failed > 0 ? 1 : 0},
                                    {"active", role.running + role.pending > 0 ? 1 : 0},
                                    {"suspended", is_suspended ? 1 : 0}});
  }
}

}  // namespace

Json updated_status(const JobHead& head, const Progress& progress, Json status, Instant now) {
  if (!status.is_object()) status = Json::object();
  if (head.family == Family::kVolcano) {
    write_volcano_status(progress, status, now);
  } else if (head.family == Family::kTrainer) {
    write_trainer_status(head, progress, status, now);
  } else {
    write_kubeflow_status(head, progress, status, now);
  }
  return status;
}

std::optional<Instant> end_in_status(Family family, const Json& status) {
  const auto time_of = [](const Json& entry) {
    return parse_api_time(text_in(entry, {"lastTransitionTime"})).value_or(Instant());
  };
  if (family == Family::kVolcano) {
    const std::string phase = text_in(status, {"state", "phase"});
    if (phase != "Completed" && phase != "Failed" && phase != "Terminated" && phase != "Aborted")
      return std::nullopt;
    return time_of(status["state"]);
  }
  for (const Json& condition : value_at(status, {"conditions"})) {
    const std::string type = text_in(condition, {"type"});
    if ((type == "Succeeded" || type == "Complete" || type == "Failed") &&
        text_in(condition, {"status"}) == "True") {
      return time_of(condition);
    }
  }
  return std::nullopt;
}

Headline headline_of(Family family, const Json& status) {
  if (family == Family::kVolcano) {
    const std::string phase = text_in(status, {"state", "phase"});
    const std::string message = text_in(status, {"state", "message"});
    return {phase, format("Job is {}{}{}", phase, message.empty() ? "" : ": ", message)};
  }
  const Json& conditions = value_at(status, {"conditions"});
  if (!conditions.is_array() || conditions.empty()) return {};
  return {text_in(conditions.back(), {"reason"}), text_in(conditions.back(), {"message"})};
}

}  // namespace covey
