#include "targets/kubernetes/operator/volcano_status.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

int sum_of(const Progress& progress, int RoleProgress::* count) {
  int sum = 0;
  for (const RoleProgress& role : progress.roles) sum += role.*count;
  return sum;
}

// A job is said to have ended only when its processes have.
std::string next_phase_of_ended(const Progress& progress, const std::string& phase) {
  using enum Progress::Status;
  const auto [passing, last] = progress.stage == kTerminated
                                   ? std::pair{"Terminating", "Terminated"}
                               : progress.stage == kAborted   ? std::pair{"Aborting", "Aborted"}
                               : progress.stage == kSucceeded ? std::pair{"Completing", "Completed"}
                                                              : std::pair{"", "Failed"};
  const bool is_stopping = progress.terminating > 0;
  const bool has_run =
      sum_of(progress, &RoleProgress::succeeded) + sum_of(progress, &RoleProgress::failed) > 0;
  if (phase == "Pending" && has_run && !progress.is_ended_by_action) return "Running";
  if (progress.stage == kFailed) return is_stopping ? phase : last;
  return is_stopping || (progress.is_ended_by_action && phase != passing) ? passing : last;
}

std::string next_phase(const Progress& progress, const Json& status) {
  const std::string phase = text_in(status, {"state", "phase"});
  if (progress.stage == Progress::Status::kInvalid) return "Failed";
  if (phase.empty()) return "Pending";
  if (progress.retries > number_in(status, {"retryCount"})) return "Restarting";
  if (progress.has_ended()) return next_phase_of_ended(progress, phase);
  if (phase == "Restarting")
    return progress.stage == Progress::Status::kRestarting ? phase : "Pending";
  if (progress.group_phase == GroupPhase::kPending && !progress.delay.empty()) return "Pending";
  if (phase != "Running")
    return progress.stage == Progress::Status::kRunning ? "Running" : "Pending";
  const int dispensable = sum_of(progress, &RoleProgress::replicas) - progress.min_available;
  return sum_of(progress, &RoleProgress::pending) > dispensable ? "Pending" : phase;
}

void write_volcano_phase(const Progress& progress, Json& status, Instant now) {
  const std::string phase = next_phase(progress, status);
  const std::string message = message_of(progress);
  if (text_in(status, {"state", "phase"}) == phase) {
    if (phase != "Pending") return;
    status["state"].erase("message");
    if (!progress.delay.empty()) status["state"]["message"] = progress.delay;
    return;
  }
  const std::string time = format_api_time(now);
  Json state{{"phase", phase}, {"lastTransitionTime", time}};
  if (progress.stage == Progress::Status::kInvalid) state["reason"] = "FailedValidation";
  if (!message.empty() && phase != "Pending" && phase != "Running") state["message"] = message;
  Json conditions = Json::array();
  for (const Json& old : value_at(status, {"conditions"})) {
    if (text_in(old, {"status"}) != phase) conditions.push_back(old);
  }
  conditions.push_back({{"status", phase}, {"lastTransitionTime", time}});
  status["state"] = std::move(state);
  status["conditions"] = std::move(conditions);
  if (!progress.has_ended() || !progress.started) return;
  status["runningDuration"] =
      format("{}s", std::chrono::floor<std::chrono::seconds>(now - *progress.started).count());
}

}  // namespace

void write_volcano_status(const Progress& progress, Json& status, Instant now) {
  write_volcano_phase(progress, status, now);
  Json tasks = Json::object();
  for (const auto& [phase, member] : {std::pair{"Pending", &RoleProgress::pending},
                                      {"Running", &RoleProgress::running},
                                      {"Succeeded", &RoleProgress::succeeded},
                                      {"Failed", &RoleProgress::failed}}) {
    for (const RoleProgress& role : progress.roles) {
      if (role.*member > 0) tasks[role.type]["phase"][phase] = role.*member;
    }
    put_count(status, lower(phase).c_str(), sum_of(progress, member));
  }
  status["taskStatusCount"] = std::move(tasks);
  put_count(status, "terminating", progress.terminating);
  put_count(status, "minAvailable", progress.min_available);
  put_count(status, "retryCount", progress.retries);
  put_count(status, "version", progress.retries);
}

Json pod_group_status(const Progress& progress) {
  Json conditions = Json::array();
  if (!progress.delay.empty()) {
    conditions.push_back({{"type", "Unschedulable"},
                          {"status", "True"},
                          {"reason", "NotEnoughResources"},
                          {"message", progress.delay}});
  }
  return {{"phase", name_of(progress.group_phase)},
          {"conditions", std::move(conditions)},
          {"running", sum_of(progress, &RoleProgress::running)},
          {"succeeded", sum_of(progress, &RoleProgress::succeeded)},
          {"failed", sum_of(progress, &RoleProgress::failed)}};
}

}  // namespace covey
