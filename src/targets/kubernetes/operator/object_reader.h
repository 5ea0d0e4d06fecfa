#pragma once

// From an object to its Job, with the checks that upstream's admission webhooks would make.

#include "base/json_fwd.h"
#include "job/spec/job.h"
#include "targets/kubernetes/operator/kinds.h"

namespace covey {

inline constexpr const char* kOutputMount = "/covey/output";

// Volcano lets a job be scaled down to nothing, and up again.
bool has_no_pods(const JobHead& head, const Job& job);

Job read_job_object(const JobHead& head, const Json& object, const Json& runtime,
                    Diagnostics& diagnostics);

// A role's entry in a Kubeflow or Volcano object, with the type as it is written there.
struct WrittenRole {
  std::string type;
  const Json* entry = nullptr;
};
WrittenRole written_role(const JobHead& head, const Json& object, const Job& job, const Role& role);

// Each like "spec.tasks[0].replicas: expected a whole number".
Strings findings_of(const Diagnostics& diagnostics, Severity severity, Family family);

}  // namespace covey
