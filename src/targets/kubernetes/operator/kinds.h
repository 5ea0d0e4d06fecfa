#pragma once

// The kinds of object that the operator runs, and what can be told of one without reading its job.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/enum_names.h"
#include "base/json_fwd.h"
#include "base/time.h"
#include "targets/kubernetes/pods/conventions.h"

namespace covey {

// The operator's marks. The first is a label on all that it creates, and the rest are annotations.
inline constexpr const char* kOwnerLabel = "covey.dev/owner-uid";
inline constexpr const char* kReplicaAnnotation = "covey.dev/replica";
inline constexpr const char* kStateAnnotation = "covey.dev/state";
inline constexpr const char* kRuntimeAnnotation = "covey.dev/runtime";
inline constexpr const char* kAgentAnnotation = "covey.dev/agent";

inline constexpr const char* kVolcanoScheduling = "scheduling.volcano.sh/v1beta1";
inline constexpr const char* kVolcanoBus = "bus.volcano.sh/v1alpha1";

// Values of `managedBy`.
inline constexpr const char* kOperatorName = "covey.dev/operator";
inline constexpr const char* kNoManager = "unset";

struct JobKind {
  std::string_view name;  // For --kinds.
  std::string_view kind;
  std::string_view group;
  std::string_view versions;  // Separated by spaces, the preferred one first.
  std::string_view plural;
  Family family;
};

std::span<const JobKind> job_kinds();

struct JobHead {
  const JobKind* kind = nullptr;
  Family family = Family::kCovey;
  std::string api_version;
  std::string in_namespace;
  std::string name;
  std::string uid;

  std::string path() const;
  // "PyTorchJob team/mnist".
  std::string title() const;
  Json reference() const;
  // An object that belongs to the job and goes with it.
  Json owned(std::string_view version, std::string_view of_kind, const std::string& called) const;
  // Selects the job's pods, whichever controller made them.
  std::string upstream_selector() const;
  const Conventions& conventions() const { return conventions_of(family); }
};

JobHead head_of(const JobKind& kind, const Json& object);

enum class CleanPods : uint8_t { kNone, kRunning, kAll };
constexpr auto names_of(CleanPods) { return enum_names("None", "Running", "All"); }

struct RunPolicy {
  bool suspend = false;
  CleanPods clean = CleanPods::kNone;
  std::optional<Duration> time_to_live;
  std::string managed_by;
  std::string problem;  // Names a field that is wrong.
};

RunPolicy run_policy_of(Family family, const Json& object);

}  // namespace covey
