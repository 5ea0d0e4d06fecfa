#pragma once

// Asking a gang scheduler to place pods together or not at all.

#include <cstdint>
#include <string>

#include "base/enum_names.h"
#include "base/json_fwd.h"

namespace covey {

enum class GangScheduler : uint8_t { kNone, kVolcano, kCoscheduling, kKueue };
constexpr auto names_of(GangScheduler) {
  return enum_names("none", "volcano", "coscheduling", "kueue");
}

inline constexpr const char* kVolcanoGroupAnnotation = "scheduling.k8s.io/group-name";
inline constexpr const char* kKueueQueueLabel = "kueue.x-k8s.io/queue-name";
inline constexpr const char* kKueueGroupLabel = "kueue.x-k8s.io/pod-group-name";
inline constexpr const char* kKueueCountAnnotation = "kueue.x-k8s.io/pod-group-total-count";

struct PodGroup {
  GangScheduler scheduler = GangScheduler::kNone;
  std::string name;
  int min_members = 0;
  std::string queue;  // May be empty, as may the next.
  std::string priority_class;
};

// Null for a scheduler that has no such object. Its plural is `podgroups`.
Json pod_group_object(const PodGroup& group);

// Adds the marks by which the scheduler knows the pod. A scheduler that the pod names stays.
void join_pod_group(Json& pod, const PodGroup& group, const std::string& task);

}  // namespace covey
