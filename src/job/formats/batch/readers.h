#pragma once

#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// A Job of batch/v1, Indexed or not.
Job read_batch_job(const Field& root);

// Each batch Job of a JobSet is a role.
Job read_job_set(const Field& root);

}  // namespace covey
