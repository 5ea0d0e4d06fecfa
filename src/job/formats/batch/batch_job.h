#pragma once

// The pods of a batch Job and their restarts, wherever its `spec` stands: by itself, in a JobSet,
// or in a runtime of Kubeflow Trainer.

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// What a batch Job gets when it has no `backoffLimit`.
inline constexpr int kBatchBackoffLimit = 6;

// What follows once the batch Job has failed for one of Kubernetes' reasons, such as
// BackoffLimitExceeded. Absent: that is left to the job's `retries`.
using JobFailureAnswer = std::function<std::optional<Rule>(std::string_view reason)>;

struct BatchSetting {
  std::string main_container;
  bool is_indexed = false;      // It may count failures for each index.
  JobFailureAnswer on_failure;  // Null if nothing follows but the end.
};

// Gives the role, whose replicas are already counted, its pods and their restarts.
void read_batch_pods(Fields& batch, const BatchSetting& setting, Job& job, Role& role);

// A batch Job's own `successPolicy`. The roles' completions have to be settled.
void read_index_success(const Field& policy, Job& job, Role& role);

}  // namespace covey
