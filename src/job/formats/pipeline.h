#pragma once

// A pipeline is a Job that has `steps`. Each step stays a document until it is needed, since what
// it takes from the steps before it is known only when they have ended.

#include <functional>
#include <string>
#include <vector>

#include "job/spec/job.h"
#include "job/spec/params.h"

namespace covey {

// `set` goes into the documents' `params`. Checks the graph, and none of the steps' own fields.
Job read_pipeline(Node document, const Params& set, Diagnostics& diagnostics);

// Reports steps that do not exist, and cycles.
void check_step_order(const std::vector<PipelineStep>& steps, Diagnostics& diagnostics);
// By index, each step after those that it waits for, and otherwise in the file's order.
std::vector<size_t> steps_in_order(const std::vector<PipelineStep>& steps);

// With the pipeline's defaults and a name.
Node step_document(const Job& pipeline, const PipelineStep& step);

// A file that reads as the same pipeline.
Node pipeline_document(const Job& pipeline);

// `${{ steps.STEP.output }}`, or `${{ steps.STEP.params.PARAM }}`.
struct StepReference {
  std::string name;  // All that is between the braces.
  std::string step;
  std::string param;
};
std::vector<StepReference> step_references(const Node& document);

// Gives `take` each step in order, until it returns false. It has been read with `stand_ins` for
// its references, and what is wrong with it is in `found`.
using StepTaker = std::function<bool(const PipelineStep& step, Job job, const Params& stand_ins,
                                     Diagnostics& found)>;
void read_steps(const Job& pipeline, const StepTaker& take);

}  // namespace covey
