#include "targets/kubernetes/api/pod_status.h"

#include "base/format.h"
#include "base/json.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

constexpr std::array kStatusLists{"initContainerStatuses", "containerStatuses"};

std::string with_message(const std::string& text, const Json& holder) {
  const std::string message = replace_all(trim(text_in(holder, {"message"})), "\n", " ");
  return message.empty() ? text : text + ": " + message;
}

PodDelay delay_of_container(const Json& status) {
  const Json& waiting = value_at(status, {"state", "waiting"});
  const std::string reason = text_in(waiting, {"reason"});
  if (reason.empty() || reason == "ContainerCreating" || reason == "PodInitializing") return {};
  const bool is_final = reason == "InvalidImageName" || reason == "ErrImageNeverPull";
  const std::string image = text_in(status, {"image"});
  // Its message only repeats the last one at greater length, if it has one at all.
  if (reason == "ImagePullBackOff") return {"cannot pull the image " + image};
  if (contains(reason, "Image"))
    return {with_message("cannot pull the image " + image, waiting), false, is_final};
  return {with_message(
      format("cannot start its container {} ({})", text_in(status, {"name"}), reason), waiting)};
}

std::optional<std::string> loss_of(const Json& pod) {
  const std::string reason = text_in(pod, {"status", "reason"});
  const std::string node = text_in(pod, {"spec", "nodeName"});
  if (reason == "Evicted") return with_message("its pod was evicted", pod["status"]);
  if (has_condition(pod, "DisruptionTarget")) {
    const Json& condition = condition_in(pod, "DisruptionTarget");
    const std::string cause = text_in(condition, {"reason"});
    if (cause == "DeletionByPodGC" || cause == "DeletionByTaintManager")
      return with_message(format("its node {} is gone or unusable", node), condition);
    return with_message(
        cause == "PreemptionByScheduler" ? "its pod was preempted" : "its pod was evicted",
        condition);
  }
  if (is_being_deleted(pod)) return "its pod was deleted";
  if (reason == "NodeLost") return format("its node {} stopped answering", node);
  if (!reason.empty() && reason != "DeadlineExceeded" && is_finished(pod))
    return with_message(format("its node {} gave it up ({})", node, reason), pod["status"]);
  return std::nullopt;
}

std::string memory_limit_of(const Json& pod, std::string_view container) {
  for (const Json& candidate : value_at(pod, {"spec", "containers"})) {
    if (text_in(candidate, {"name"}) == container)
      return text_in(candidate, {"resources", "limits", "memory"});
  }
  return {};
}

std::optional<Failure> failure_of_container(const Json& pod, std::string_view container) {
  const Json& end = termination_of(pod, container);
  const int code = static_cast<int>(number_in(end, {"exitCode"}));
  const std::string reason = text_in(end, {"reason"});
  if (code == 0) return std::nullopt;
  Failure failure{.cause = Cause::kExit, .exit_code = code};
  if (reason == "OOMKilled") {
    const std::string limit = memory_limit_of(pod, container);
    failure.cause = Cause::kOutOfMemory;
    failure.detail =
        "its container was OOMKilled" + (limit.empty() ? "" : ", and is limited to " + limit);
  } else if (reason == "StartError" || reason == "ContainerCannotRun") {
    failure.cause = Cause::kStartFailed;
    failure.detail = with_message("its container could not be run", end);
  } else if (reason == "ContainerStatusUnknown") {
    failure.cause = Cause::kNodeLost;
    failure.detail = "its node lost track of its container";
  }
  return failure;
}

}  // namespace

bool is_scheduled(const Json& pod) { return !text_in(pod, {"spec", "nodeName"}).empty(); }

bool is_pod_ready(const Json& pod) {
  return text_in(condition_in(pod, "Ready"), {"status"}) == "True";
}

bool is_unschedulable(const Json& pod) {
  return !is_scheduled(pod) &&
         text_in(condition_in(pod, "PodScheduled"), {"reason"}) == "Unschedulable";
}

bool is_being_deleted(const Json& pod) {
  return !text_in(pod, {"metadata", "deletionTimestamp"}).empty();
}

bool is_finished(const Json& pod) {
  const std::string phase = text_in(pod, {"status", "phase"});
  return phase == "Succeeded" || phase == "Failed";
}

const Json& status_of_container(const Json& pod, std::string_view container) {
  static const Json absent;
  for (const char* list : kStatusLists) {
    for (const Json& status : value_at(pod, {"status", list})) {
      if (text_in(status, {"name"}) == container) return status;
    }
  }
  return absent;
}

const Json& termination_of(const Json& pod, std::string_view container) {
  return value_at(status_of_container(pod, container), {"state", "terminated"});
}

bool has_started(const Json& pod, std::string_view container) {
  const Json& state = value_at(status_of_container(pod, container), {"state"});
  return state.contains("running") || state.contains("terminated");
}

PodDelay delay_of(const Json& pod) {
  if (!is_scheduled(pod)) {
    const Json& condition = condition_in(pod, "PodScheduled");
    const std::string reason = text_in(condition, {"reason"});
    if (reason == "SchedulingGated") return {"waits to be admitted by its queue", true};
    if (!reason.empty()) return {with_message("cannot be scheduled", condition), true};
    // One that is not installed says nothing at all.
    const std::string scheduler = text_in(pod, {"spec", "schedulerName"});
    if (scheduler.empty() || scheduler == "default-scheduler") return {};
    return {"waits for the scheduler " + scheduler, true};
  }
  for (const char* list : kStatusLists) {
    for (const Json& status : value_at(pod, {"status", list})) {
      if (PodDelay delay = delay_of_container(status); !delay.text.empty()) return delay;
    }
  }
  return {};
}

std::optional<Failure> failure_of_pod(const Json& pod, std::string_view main) {
  std::optional<Failure> failure;
  if (auto loss = loss_of(pod)) failure = {.cause = Cause::kNodeLost, .detail = std::move(*loss)};
  if (!failure) failure = failure_of_container(pod, main);
  if (!failure && text_in(pod, {"status", "phase"}) == "Failed" && !has_started(pod, main)) {
    failure = {.detail = with_message("its pod failed", pod["status"])};
    for (const Json& init : value_at(pod, {"status", "initContainerStatuses"})) {
      auto own = failure_of_container(pod, text_in(init, {"name"}));
      if (!own) continue;
      failure = std::move(own);
      failure->who.process = text_in(init, {"name"});
    }
  }
  if (const PodDelay delay = delay_of(pod); !failure && delay.is_final)
    failure = {.cause = Cause::kStartFailed, .detail = "it " + delay.text};
  if (failure) failure->host = text_in(pod, {"spec", "nodeName"});
  return failure;
}

}  // namespace covey
