#pragma once

// A job's `status`, as its kind's own controller would write it.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "targets/kubernetes/operator/kinds.h"
#include "targets/kubernetes/operator/progress.h"

namespace covey {

// `status` brought up to date. With no news, it comes back the same.
Json updated_status(const JobHead& head, const Progress& progress, Json status, Instant now);

// When the job ended, if it has.
std::optional<Instant> end_in_status(Family family, const Json& status);

// The latest condition, or Volcano's phase.
struct Headline {
  std::string reason;
  std::string message;
};
Headline headline_of(Family family, const Json& status);

}  // namespace covey
