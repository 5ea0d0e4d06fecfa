#pragma once

// Kubeflow Trainer's runtimes, and how a TrainJob changes one.

#include <optional>
#include <string>

#include "job/spec/field.h"

namespace covey {

// An equivalent of a runtime that Trainer ships. Absent for any other name.
std::optional<Node> built_in_runtime(const std::string& name);

// A runtime with one replicated job, `node`, and no framework.
Node bare_runtime();

// Applies a TrainJob's `trainer`, `initializer` and patches to its runtime's `spec`.
void apply_train_job(Fields& spec, Node& runtime_spec);

// The step that a replicated job stands for: `trainer`, `dataset-initializer` and so on.
std::string step_of(const Node& replicated_job);

}  // namespace covey
