#pragma once

// The CronJob of Kubernetes and that of Volcano, which differ only in the job that they hold.

#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// Reads all of `spec` but its `jobTemplate`.
Schedule read_cron_job_schedule(const Field& spec);

// `read_job` is the reader of the kind that its `jobTemplate` is.
Job read_cron_job(const Field& root, Job (*read_job)(const Field& root));

}  // namespace covey
