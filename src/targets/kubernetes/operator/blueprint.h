#pragma once

// All that follows from one generation of a job's object.

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "core/lifecycle/charter.h"
#include "job/frameworks/planner.h"
#include "targets/kubernetes/operator/kinds.h"
#include "targets/kubernetes/operator/quantities.h"
#include "targets/kubernetes/operator/settings.h"

namespace covey {

struct KubeflowKind;

struct RoleBlueprint {
  std::string type;      // As the object spells it.
  std::string selector;  // Of its pods.
  Json pod;              // What they all have in common.
  Quantities requests;   // Of each.
  // The job's minimum is made up of each role's first so many pods, and never of fewer than the
  // second number.
  int gang_members = 0;
  int least_members = 0;
  // A Volcano task's own, or null.
  Json min_available;
  Json policies;
};

// What a job's pods wait for before they start.
enum class GateKind : uint8_t { kNone, kMaster, kGang };

// The site and the planner refer to the gang, so this stays where it is made.
struct Blueprint {
  JobHead head;
  PodSettings settings;
  const KubeflowKind* kubeflow = nullptr;
  Gang gang;
  std::unique_ptr<Site> site;
  std::unique_ptr<Planner> planner;
  Charter charter;
  std::vector<RoleBlueprint> roles;
  size_t leader = 0;  // The role whose running makes the job's.
  int min_available = 0;
  GateKind gate = GateKind::kNone;
  // These are for Volcano's jobs, which may also be scaled down to no pods at all.
  bool is_empty = false;
  Json policies;
  std::string queue;
  std::string priority_class;
  Instant created;
  bool has_agent = false;
  std::vector<Json> objects;         // To be there before any pod is.
  std::string group_path;            // Of the PodGroup among them, if there is one.
  bool writes_group_status = false;  // No scheduler does.
  Strings warnings;

  const Job& job() const { return gang.job; }
};

// `runtime` is a TrainJob's, or null. Throws Error, whose text names the fields that are wrong.
std::unique_ptr<Blueprint> read_blueprint(const JobHead& head, const Json& object,
                                          const Json& runtime, const PodSettings& settings);

}  // namespace covey
