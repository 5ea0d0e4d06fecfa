#pragma once

#include <vector>

#include "job/formats/kubeflow/kinds.h"
#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

// TFJob, PyTorchJob, XGBoostJob, PaddleJob, JAXJob and MXJob, of any version.
Job read_operator_job(const Field& root, const KubeflowKind& kind);

Job read_mpi_job(const Field& root);

// A TrainJob finds its runtime among `runtimes` or the built-in ones.
Job read_train_job(const Field& root, const std::vector<const Node*>& runtimes);

// A runtime by itself, as the job that a TrainJob with no settings would get.
Job read_runtime(const Field& root);

// For the first two: `runPolicy`, or its fields directly in `spec` as older versions have them.
void read_run_policy(Fields& spec, Job& job, KubeflowPolicy& policy);

// For the first two: the map from replica types to their specs.
void read_replica_map(Fields& spec, const KubeflowKind& kind, std::string_view container, Job& job,
                      KubeflowPolicy& policy);

}  // namespace covey
