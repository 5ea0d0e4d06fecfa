#pragma once

// The files and mounts that make a replica's surroundings on this machine look like a pod's.

#include <optional>
#include <string>

#include "job/frameworks/plan.h"
#include "system/os/view.h"
#include "targets/host/host_job.h"

namespace covey {

// The directory of this machine that stands for a claim, a host path or a foreign volume.
std::optional<std::string> directory_for(const Volume& volume, const Job& job,
                                         const RunOptions& options);

// True for a claim that the job's own file declares. It starts empty, inside the job's output.
bool is_new_claim(const Volume& volume, const Job& job);

// The replicas' host names, followed by this machine's own /etc/hosts.
std::string hosts_file(const HostJob& job, const Site& site);

// Makes what the replica's volumes need, and lists its mounts. Throws Error.
View mounts_of_replica(const HostJob& job, Site& site, const Role& role, int replica,
                       const ReplicaPlan& plan);

// Where a process starts.
std::string start_directory(const HostJob& job, const ProcessPlan& process);

}  // namespace covey
