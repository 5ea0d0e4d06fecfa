#pragma once

// Reads a request to submit. It holds no lock, stores nothing, and opens no file that the request
// names.

#include <string>
#include <vector>

#include "job/frameworks/gang.h"
#include "runtime/store/job_table.h"
#include "server/auth/tokens.h"
#include "server/queue/demand.h"
#include "server/queue/snapshots.h"

namespace covey {

// Of the queues that are on a cluster.
using QueueTargets = std::map<std::string, std::string>;

struct Applicant {
  JobRecord record;  // Without its id, time and group, and without its output if that is Covey's.
  Demand demand;
  JobDocuments documents;
};

struct Submission {
  std::vector<Applicant> jobs;
  bool is_sweep = false;
  int parallel = 0;
  std::string context = "{}";
  std::string snapshot;
  std::vector<Diagnostic> warnings;
  std::string key;  // For idempotency. May be empty.
  std::string digest;
  std::optional<Gang> first_gang;  // If it was asked for.
};

enum class KeepGang : bool { kNo, kYes };

// `request` has the keys of a Submission in the OpenAPI document. Throws Error.
Submission read_submission(const Node& request, const Caller& caller, const Snapshots& snapshots,
                           const QueueTargets& targets, KeepGang keep = KeepGang::kNo);

}  // namespace covey
