#include "targets/kubernetes/operator/pod_table.h"

#include "base/format.h"
#include "base/json.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_status.h"
#include "targets/kubernetes/operator/kinds.h"

namespace covey {
namespace {

constexpr int64_t kHighestCount = 1'000'000'000;

bool has_ended(const PodFacts& pod) { return pod.failure || pod.phase == PodPhase::kSucceeded; }

Failure exit_of(const Json& termination) {
  return {.cause = Cause::kExit,
          .exit_code = static_cast<int>(number_in(termination, {"exitCode"}))};
}

void count_runs(const Json& status, bool success_restarts, PodFacts& facts) {
  const auto restarts = static_cast<int>(number_in(status, {"restartCount"}));
  const Json& now_ended = value_at(status, {"state", "terminated"});
  const Json& end = now_ended.is_null() ? value_at(status, {"lastState", "terminated"}) : now_ended;
  const bool succeeded = number_in(end, {"exitCode"}, 1) == 0;
  const bool is_for_good = !now_ended.is_null() && succeeded && !success_restarts;
  const bool is_down = !is_for_good && !facts.is_finished() && !facts.failure &&
                       (!now_ended.is_null() ||
                        text_in(status, {"state", "waiting", "reason"}) == "CrashLoopBackOff");
  facts.restarts += restarts;
  facts.runs_ended += restarts + (is_down ? 1 : 0);
  if (restarts == 0 && !is_down) return;
  const Json& last = is_for_good ? value_at(status, {"lastState", "terminated"}) : end;
  facts.last_failure = succeeded && success_restarts ? std::nullopt : std::optional(exit_of(last));
}

void count_restarts_in_place(const Json& pod, const std::string& main, PodFacts& facts) {
  for (const Json& init : value_at(pod, {"spec", "initContainers"})) {
    if (init.contains("restartPolicy")) continue;  // A sidecar.
    count_runs(status_of_container(pod, text_in(init, {"name"})), false, facts);
  }
  count_runs(status_of_container(pod, main), text_in(pod, {"spec", "restartPolicy"}) == "Always",
             facts);
}

// The kubelet takes a second more to say so, in which a clean-up would take the pod and its logs.
PodPhase phase_of(const Json& pod) {
  const auto stated = enum_named<PodPhase>(text_in(pod, {"status", "phase"}));
  const Json& containers = value_at(pod, {"status", "containerStatuses"});
  if (is_finished(pod) || is_being_deleted(pod) || containers.empty() ||
      text_in(pod, {"spec", "restartPolicy"}) != "Never") {
    return stated.value_or(PodPhase::kPending);
  }
  PodPhase phase = PodPhase::kSucceeded;
  for (const Json& status : containers) {
    const Json& end = value_at(status, {"state", "terminated"});
    if (end.is_null()) return stated.value_or(PodPhase::kPending);
    if (number_in(end, {"exitCode"}) != 0) phase = PodPhase::kFailed;
  }
  return phase;
}

// Of a pod that has failed though its main container has not.
Failure failure_of_other(const Json& pod) {
  for (const Json& status : value_at(pod, {"status", "containerStatuses"})) {
    Failure failure = exit_of(value_at(status, {"state", "terminated"}));
    failure.who.process = text_in(status, {"name"});
    if (failure.exit_code != 0) return failure;
  }
  return {.detail = "its pod failed"};
}

void mark_as_deleted(PodFacts& pod, Instant now) {
  pod.is_deleting = true;
  if (has_ended(pod)) return;
  pod.failure = {.cause = Cause::kNodeLost, .detail = "its pod was deleted"};
  pod.ended = std::chrono::floor<std::chrono::seconds>(now);
  pod.end_seen = now;
}

}  // namespace

std::string replica_mark(const PodKey& key, int attempt, const std::string& main_container) {
  return format("{}/{}/{}/{}", key.first, key.second, attempt, main_container);
}

std::optional<PodFacts> facts_of_pod(const Json& pod, Instant now) {
  const Strings mark = split(text_in(pod, {"metadata", "annotations", kReplicaAnnotation}), '/');
  if (mark.size() != 4) return std::nullopt;
  const int64_t index = parse_integer(mark[1]).value_or(-1);
  const int64_t attempt = parse_integer(mark[2]).value_or(-1);
  if (std::min(index, attempt) < 0 || std::max(index, attempt) > kHighestCount) return std::nullopt;
  const std::string& main = mark[3];
  const Json& termination = termination_of(pod, main);
  PodFacts facts{.key = {mark[0], static_cast<int>(index)},
                 .attempt = static_cast<int>(attempt),
                 .name = name_in(pod),
                 .uid = uid_in(pod),
                 .phase = phase_of(pod),
                 .main_container = main,
                 .is_confirmed = true,
                 .is_deleting = is_being_deleted(pod),
                 .is_scheduled = is_scheduled(pod),
                 .has_address = !text_in(pod, {"status", "podIP"}).empty(),
                 .main_has_succeeded = number_in(termination, {"exitCode"}, 1) == 0,
                 .restarts_in_place = text_in(pod, {"spec", "restartPolicy"}) != "Never",
                 .ended = parse_api_time(text_in(termination, {"finishedAt"}))
                              .value_or(std::chrono::floor<std::chrono::seconds>(now)),
                 .end_seen = now};
  facts.has_started = facts.phase == PodPhase::kRunning || facts.phase == PodPhase::kSucceeded ||
                      has_started(pod, main);
  if (!text_in(pod, {"metadata", "labels", "volcano.sh/queue-name"}).empty())
    facts.requests = requests_of(pod);
  facts.is_phase_early = facts.is_finished() && !is_finished(pod);
  facts.has_preempted = !text_in(pod, {"status", "nominatedNodeName"}).empty();
  if (is_unschedulable(pod) && !facts.has_preempted)
    facts.obstacle = facts.name + " " + delay_of(pod).text;
  facts.is_ready = is_pod_ready(pod);
  // A process that is evicted may well exit with 0.
  if (facts.phase != PodPhase::kSucceeded || has_condition(pod, "DisruptionTarget"))
    facts.failure = failure_of_pod(pod, main);
  if (facts.phase == PodPhase::kFailed && !facts.failure) facts.failure = failure_of_other(pod);
  if (!facts.restarts_in_place) return facts;
  if (!facts.is_finished() && !facts.is_deleting && !termination.is_null() &&
      !has_condition(pod, "DisruptionTarget")) {
    facts.failure.reset();
  }
  count_restarts_in_place(pod, main, facts);
  return facts;
}

const PodFacts* PodTable::find(const PodKey& key) const {
  const auto found = pods_.find(key);
  return found == pods_.end() ? nullptr : &found->second;
}

void PodTable::note(PodFacts facts) {
  PodFacts& old = pods_[facts.key];
  if (old.uid == facts.uid) {
    facts.is_deleting = facts.is_deleting || old.is_deleting;
    facts.has_preempted = facts.has_preempted || old.has_preempted;
    facts.diagnosis = std::move(old.diagnosis);
    if (has_ended(old)) {
      facts.failure = old.failure;
      facts.ended = old.ended;
      facts.end_seen = old.end_seen;
    }
  }
  old = std::move(facts);
}

void PodTable::note_gone(const PodKey& key, const std::string& uid, Instant now) {
  const auto found = pods_.find(key);
  if (found == pods_.end() || found->second.uid != uid) return;
  mark_as_deleted(found->second, now);
  found->second.is_gone = true;
}

void PodTable::note_created(const PodFacts& facts) { pods_.try_emplace(facts.key, facts); }

void PodTable::note_deleted(const PodKey& key, const std::string& uid, Instant now) {
  const auto found = pods_.find(key);
  if (found != pods_.end() && found->second.uid == uid) mark_as_deleted(found->second, now);
}

void PodTable::note_diagnosis(const PodKey& key, const std::string& uid,
                              PodFacts::Diagnosis diagnosis) {
  const auto found = pods_.find(key);
  if (found != pods_.end() && found->second.uid == uid)
    found->second.diagnosis = std::move(diagnosis);
}

void PodTable::forget_gone() {
  std::erase_if(pods_, [](const auto& entry) { return entry.second.is_gone; });
}

bool PodTable::forget_unconfirmed() {
  return std::erase_if(pods_, [](const auto& entry) { return !entry.second.is_confirmed; }) > 0;
}

}  // namespace covey
