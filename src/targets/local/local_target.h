#pragma once

#include <map>
#include <memory>

#include "runtime/job_dir.h"
#include "runtime/supervisor/target.h"
#include "system/os/control_group.h"
#include "system/os/event_loop.h"
#include "targets/local/local_site.h"

namespace covey {

// Runs each replica under an agent that is a fork of this process, or of an earlier supervisor.
// Whatever an agent leaves behind by dying is killed. The job's first process gets this one's
// input. `owner` is as in a Supervision.
std::unique_ptr<Target> make_local_target(EventLoop& loop, TargetListener& listener,
                                          const HostJob& job, JobDir dir, ReplicaGroups groups,
                                          int owner);

}  // namespace covey
