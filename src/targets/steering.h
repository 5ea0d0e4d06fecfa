#pragma once

// Asking a running job's supervisor for something, and reading the answer from its journal. That
// works wherever the job runs. These throw Error.

#include <string>

#include "runtime/store/store.h"

namespace covey {

// The JSON of `covey stacks`.
Json take_stacks(Store& store, const std::string& id);

// `role` may be empty. Returns once the supervisor has taken the request.
JobView scale_job(Store& store, const std::string& id, const std::string& role, int replicas,
                  const std::string& by_whom);

}  // namespace covey
