#pragma once

#include <memory>
#include <string>

#include "runtime/supervisor/target.h"
#include "system/os/event_loop.h"
#include "targets/kubernetes/api/cluster.h"
#include "targets/kubernetes/pods/pod_job.h"
#include "targets/kubernetes/run/pod_files.h"

namespace covey {

// What a supervisor has of the job, beside its spec.
struct PodAccess {
  SharedCluster cluster;
  std::string
      key;  // Empty outside the cluster, from where pods are reached through the API server.
  std::shared_ptr<Fd> code;     // An archive, or null.
  FileExchange files;           // What pods write to their own disks is collected here.
  bool has_lost_files = false;  // What an earlier supervisor collected is gone.
};

// A pod for each run of a replica. Pods that start together wait for each other before their
// processes do, and give their places back if the others find none.
std::unique_ptr<Target> make_pod_target(EventLoop& loop, TargetListener& listener,
                                        const PodJob& job, PodAccess access);

}  // namespace covey
