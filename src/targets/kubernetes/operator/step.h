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

// One of Volcano's Commands, for a job.
struct JobCommand {
  std::string path;
  std::string uid;
  std::string action;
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
  // A failed container, whose log may say why.
  struct Examination {
    PodKey key;
    std::string name;
    std::string uid;
    std::string container;  // Empty: too many have failed to read them all.
    int runs = 0;
    Failure failure;
  };

  bool looks_around = false;  // For another controller's pods.
  std::string runtime_path;   // Of a TrainJob's runtime, to be fetched.
  std::vector<Examination> examine;
  Json annotations;  // If these cannot be written, nothing else is done.
  std::vector<Removal> remove;
  std::string group_to_remove;  // A PodGroup's path.
  // Each is created or brought up to date. A Secret gets a new pair of ssh keys.
  std::vector<Json> objects;
  std::vector<Json> trials;  // A pod of each role, for a dry run.
  std::vector<Creation> create;
  Json status;  // A merge patch.
  std::string group_path;
  Json group_status;
  std::vector<ClusterEvent> events;
  std::string command_to_remove;  // A Command's path.
  bool deletes_job = false;
};

struct StepResult {
  bool has_looked = false;
  bool has_other_controller = false;
  Json runtime;
  std::vector<Failure> diagnoses;  // One for each examination.
  bool has_annotated = false;
  size_t removed = 0;
  bool has_removed_group = false;
  bool has_made_objects = false;
  std::vector<Quantities> requests;  // Of the trials.
  std::vector<PodFacts> created;
  bool has_written_status = false;
  bool has_written_group = false;
  bool has_removed_command = false;
  std::string problem;      // The first request that failed.
  bool is_refusal = false;  // The API server will never take that object.
};

}  // namespace covey
