#pragma once

// A job as users see it: the JSON of `ls`, `status` and `why`.

#include "base/json_fwd.h"
#include "core/lifecycle/state.h"
#include "runtime/job_dir.h"
#include "runtime/logs/log_reader.h"
#include "runtime/store/record.h"

namespace covey {

struct JobView {
  JobDir dir;
  JobRecord record;
  State state;
  bool needs_server = false;  // To replace its supervisor, which has died.

  LogFolder logs() const { return {dir, record.uid, record.gid}; }
};

// "Waiting", "Running", "Succeeded" and so on, for one replica.
std::string_view replica_status(const ReplicaState& replica);

Json summary_json(const JobView& job, Instant now);
Json status_json(const JobView& job, Instant now);

// `waiting` is null: only a server's scheduler knows why a job is not running yet.
Json why_json(const JobView& job);

}  // namespace covey
