#include "targets/kubernetes/run/kueue_groups.h"

#include <algorithm>

#include "base/json.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/api/pod_group.h"
#include "targets/kubernetes/api/pod_status.h"

namespace covey {
namespace {

constexpr const char* kKueueShapeAnnotation = "kueue.x-k8s.io/role-hash";

std::string replica_key_of(const Json& pod) {
  return text_in(pod, {"metadata", "labels", kRoleLabel}) + "/" +
         text_in(pod, {"metadata", "labels", kReplicaLabel});
}

}  // namespace

void KueueGroups::open_attempt(int gang_attempt) {
  gang_attempt_ = gang_attempt;
  members_.clear();
}

void KueueGroups::observe(const Json& pod, bool is_gone) {
  Member seen{
      .pod_name = name_in(pod),
      .group = text_in(pod, {"metadata", "labels", kKueueGroupLabel}),
      .count = text_in(pod, {"metadata", "annotations", kKueueCountAnnotation}),
      .shape = text_in(pod, {"metadata", "annotations", kKueueShapeAnnotation}),
      .attempt_and_round = {number_in_label(pod, kAttemptLabel), number_in_label(pod, kRoundLabel)},
      .has_succeeded = text_in(pod, {"status", "phase"}) == "Succeeded",
      .is_alive = !is_gone && !is_being_deleted(pod) && !is_finished(pod),
      .is_gated = !value_at(pod, {"spec", "schedulingGates"}).empty()};
  if (seen.group.empty()) return;
  Member& known = members_[replica_key_of(pod)];
  if (seen.attempt_and_round >= known.attempt_and_round) known = std::move(seen);
}

bool KueueGroups::awaits_seat(const Member& member) const {
  return member.is_gated && member.attempt_and_round.first > gang_attempt_ && member.count != "1";
}

bool KueueGroups::goes_on(const std::string& group) const {
  return std::ranges::any_of(members_, [&](const auto& entry) {
    return entry.second.group == group && entry.second.is_alive && !awaits_seat(entry.second);
  });
}

void KueueGroups::seat_replacement(PodManifest& manifest) const {
  Json pod = Json::parse(manifest.text);
  const auto last = members_.find(replica_key_of(pod));
  if (last == members_.end() || last->second.has_succeeded || !goes_on(last->second.group)) {
    seat_alone(manifest);
    return;
  }
  pod["metadata"]["labels"][kKueueGroupLabel] = last->second.group;
  pod["metadata"]["annotations"][kKueueCountAnnotation] = last->second.count;
  pod["metadata"]["annotations"][kKueueShapeAnnotation] = last->second.shape;
  manifest.text = dump(pod);
}

bool KueueGroups::is_stranded(const std::string& pod_name) const {
  return std::ranges::any_of(members_, [&](const auto& entry) {
    const Member& member = entry.second;
    return member.pod_name == pod_name && awaits_seat(member) && !goes_on(member.group);
  });
}

void seat_alone(PodManifest& manifest) {
  Json pod = Json::parse(manifest.text);
  pod["metadata"]["labels"][kKueueGroupLabel] = object_name(manifest.name);
  pod["metadata"]["annotations"][kKueueCountAnnotation] = "1";
  manifest.text = dump(pod);
}

std::string kueue_notice_of(const Json& pod) {
  if (!has_condition(pod, "TerminationTarget")) return {};
  return "Kueue stopped its pod: " + text_in(condition_in(pod, "TerminationTarget"), {"message"});
}

}  // namespace covey
