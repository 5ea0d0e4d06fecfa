#pragma once

// The batch Job that a replicated job of a JobSet makes.

#include <string_view>

#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// What a batch Job gets when it has no `backoffLimit`.
inline constexpr int kBatchBackoffLimit = 6;

// Gives the role its pods, their count and their restarts. A failure that ends the batch Job is
// left to the job's `retries`. Returns `activeDeadlineSeconds`, which is the caller's to act on.
Field read_batch_job(const Field& spec, std::string_view main_container, Job& job, Role& role);

}  // namespace covey
