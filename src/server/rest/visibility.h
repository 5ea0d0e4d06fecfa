#pragma once

// What a server's users see of each other's jobs.

#include <string>

#include "base/json_fwd.h"
#include "server/auth/tokens.h"

namespace covey {

// `job` is a summary, a status or a `why` of a job that is `owner`'s. For anybody but the owner and
// admins, each key that is not known to be public is emptied, and keeps its type.
Json as_seen_by(const Caller& caller, const std::string& owner, Json job);

// The same for a summary or a status, which says whose it is.
Json as_seen_by(const Caller& caller, Json job);

}  // namespace covey
