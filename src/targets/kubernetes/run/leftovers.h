#pragma once

// What a job that has ended still has on a cluster, because that or its output's place here could
// not be reached. A later command finishes the work.

#include <optional>
#include <string>

#include "runtime/job_dir.h"
#include "targets/driver.h"
#include "targets/kubernetes/run/cluster_objects.h"
#include "targets/kubernetes/run/pod_files.h"

namespace covey {

// If the record of objects has files, its supervisor still holds them.
void note_leftovers(const JobDir& dir, const ClusterObjects& on_cluster);
std::optional<ClusterObjects> leftovers_of(const JobDir& dir);

// Deletes all that the job has. If it cannot, it notes that and returns what to tell the user.
Troubles clear_or_note(const JobDir& dir, ClusterObjects on_cluster, bool at_once);

Dial dial_supervisor(const ClusterObjects& on_cluster);

// The job's files on this machine, paired with these directories of a pod.
FileExchange files_at_home(const JobDir& dir, const ClusterObjects& on_cluster,
                           const FarDirectory& output, const FarDirectory& workdir);
FileExchange files_of_supervisor(const JobDir& dir, const ClusterObjects& on_cluster);

// Does nothing if there are none. Throws Error, and then they are still noted.
void clear_cluster_leftovers(const JobDir& dir, LeftOutput output);

// A note names a kubeconfig, which can run programs, so only the job's own user may act on it.
std::optional<std::string> read_own_note(const JobDir& dir, const std::string& name);

}  // namespace covey
