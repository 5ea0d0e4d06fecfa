#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/job_dir.h"
#include "runtime/supervisor/target.h"
#include "system/os/event_loop.h"
#include "targets/nodes/node_site.h"
#include "targets/slurm/node_job.h"
#include "targets/slurm/notice.h"

namespace covey {

struct AllocationUse {
  std::string slurm_job;
  JobDir dir;  // For the plugins' files. Every node sees it.
  // The job was submitted for this, and can wait in the queue again. Otherwise it is a guest.
  bool is_own = false;
  Notice notice;  // Filled in when Slurm wants its nodes back.
};

// Where the target puts the static agent, for a job whose keepers run in images.
inline std::string pyxis_agent(const JobDir& dir) { return dir.path + "/files/agent"; }

// Why a job that was submitted for its allocation ends at `notice`, and does not wait for another.
std::optional<std::string> objection_to_requeue(const Job& job, const SlurmOptions& options,
                                                const Notice& notice);

// Runs replicas on the nodes of an allocation, with a step for each node's keeper.
std::unique_ptr<Target> make_slurm_target(EventLoop& loop, TargetListener& listener,
                                          const SlurmNodeJob& job, AllocationUse& allocation_use);

}  // namespace covey
