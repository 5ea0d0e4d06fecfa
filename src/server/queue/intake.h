#pragma once

// Reads a request to submit. It holds no lock, stores nothing, and opens no file that the request
// names.

#include <string>

#include "server/auth/tokens.h"
#include "server/queue/snapshots.h"
#include "server/queue/submission.h"

namespace covey {

// Of the queues that are on a cluster.
using QueueTargets = std::map<std::string, std::string>;

enum class KeepGang : bool { kNo, kYes };

// `request` has the keys of a Submission in the OpenAPI document. Throws Error.
Submission read_submission(const Node& request, const Caller& caller, const Snapshots& snapshots,
                           const QueueTargets& targets, KeepGang keep = KeepGang::kNo);

// One job of such a request, which no longer has its spec. `known` fills in its references.
Submission read_late_part(const Node& request, const Caller& caller, const Snapshots& snapshots,
                          const QueueTargets& targets, const LatePart& part, const Params& point,
                          const Params& known);

}  // namespace covey
