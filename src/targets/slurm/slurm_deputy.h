#pragma once

// The deputy of a job on Slurm. It submits the job, mirrors the spool, and asks the queue why the
// job waits and whether it is still there.

#include <optional>
#include <string>

#include "runtime/supervisor/supervision.h"
#include "targets/slurm/client.h"

namespace covey {

// What a later deputy has to know. It is saved before the job is submitted.
struct SlurmNote {
  std::string spool;
  std::string shared;  // The job's directory under `sharedDir`, if there is one.
  SlurmClient client;
  Duration poll_interval{};
  std::string job;
  Instant submitted;  // Or last tried.
  std::string cluster;
};

void to_json(Json& json, const SlurmNote& value);
void from_json(const Json& json, SlurmNote& value);

struct BatchJob {
  std::string script;
  Strings environment;
  std::string directory;
  // Fills the spool. May throw Error.
  std::function<void()> prepare;
};

// Of an ended job's directory under `sharedDir`, only the results in its workdir stay.
void clear_shared_directory(const JobDir& shared);

// Without `batch`, an earlier deputy has submitted the job, or tried to.
void act_as_slurm_deputy(Supervision supervision, SlurmNote note, std::optional<BatchJob> batch);

}  // namespace covey
