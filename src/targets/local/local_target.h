#pragma once

#include <map>
#include <memory>

#include "runtime/job_dir.h"
#include "runtime/supervisor/target.h"
#include "system/os/control_group.h"
#include "system/os/event_loop.h"
#include "targets/local/local_site.h"

namespace covey {

// By role and index. A replica that has none runs without limits.
using ReplicaGroups = std::map<std::pair<size_t, int>, ControlGroup>;

// Runs each replica under an agent that is a fork of this process. This process adopts whatever an
// agent leaves behind by dying, and kills it. The job's first process gets this one's input.
std::unique_ptr<Target> make_local_target(EventLoop& loop, TargetListener& listener,
                                          const HostJob& job, JobDir dir,
                                          ReplicaGroups groups = {});

}  // namespace covey
