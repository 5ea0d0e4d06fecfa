#pragma once

#include "base/json_fwd.h"
#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

Job read_volcano_job(const Field& root);
Job read_job_template(const Field& root);
Json write_volcano_job(const Job& job);

}  // namespace covey
