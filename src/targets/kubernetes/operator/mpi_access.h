#pragma once

// How an MPI launcher without agents reaches its workers: by ssh or, under kubeflow.org/v1, by
// `kubectl exec`.

#include "base/json_fwd.h"
#include "targets/kubernetes/operator/blueprint.h"

namespace covey {

class PodTable;

// Adds the objects, mounts and variables. `ssh_directory` is where the keys go.
void arrange_mpi_access(Blueprint& blueprint, const std::string& ssh_directory);

// The launcher's /etc/mpi, which lists the workers that run. Null for a job that has none.
Json mpi_config_of(const Blueprint& blueprint, const PodTable& pods);

}  // namespace covey
