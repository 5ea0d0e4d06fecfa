#pragma once

// What Kubernetes' Job controller makes of a batch Job: how many pods, with what names, labels and
// variables. One batch Job is one role, so that a pod's completion index is its replica's index.

#include <map>
#include <string>

#include "job/formats/batch/batch_job.h"
#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

struct BatchJobPlace {
  std::string name;       // Of the batch Job, with which its pods' host names start.
  std::string subdomain;  // Empty: the pod template's.
  bool is_indexed_by_default = false;
  std::map<std::string, std::string> marks;  // Further labels, which are annotations too.
  JobFailureAnswer on_failure;
};

// Leaves `activeDeadlineSeconds` and `successPolicy` to the caller.
void read_controlled_pods(const Field& spec, const BatchJobPlace& place, Job& job, Role& role);

// A job with the manifest's heading, whose pods get no variables but their controller's.
Job start_batch_import(Fields& root);

}  // namespace covey
