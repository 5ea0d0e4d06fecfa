#pragma once

// One round of requests on behalf of one job, and what came of it.

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "targets/kubernetes/operator/kinds.h"
#include "targets/kubernetes/operator/pod_table.h"

namespace covey {

struct ClusterEvent {
  std::string reason;
  std::string message;
  bool is_warning = false;
};

// Its parts are carried out in this order.
struct Step {
  struct Removal {
    PodKey key;
    std::string name;
    std::string uid;
    bool with_service = false;
  };
  struct Creation {
    Json pod;
    Json service;  // May be null.
  };

  bool looks_around = false;  // For another controller's pods.
  std::string runtime_path;   // Of a TrainJob's runtime, to be fetched.
  Json annotations;           // If these cannot be written, nothing else is done.
  std::vector<Removal> remove;
  std::string group_to_remove;  // A PodGroup's path.
  // Each is created or brought up to date. A Secret gets a new pair of ssh keys.
  std::vector<Json> objects;
  std::vector<Creation> create;
  Json status;  // A merge patch.
  std::vector<ClusterEvent> events;
  bool deletes_job = false;
};

struct StepResult {
  bool has_looked = false;
  bool has_other_controller = false;
  Json runtime;
  bool has_annotated = false;
  size_t removed = 0;
  bool has_removed_group = false;
  bool has_made_objects = false;
  std::vector<PodFacts> created;
  bool has_written_status = false;
  std::string problem;      // The first request that failed.
  bool is_refusal = false;  // The API server will never take that object.
};

}  // namespace covey
