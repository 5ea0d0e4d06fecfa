#pragma once

// Tells a file's documents apart by their content, and hands each to the reader of its format.

#include <string>
#include <vector>

#include "job/spec/diagnostics.h"
#include "job/spec/job.h"
#include "job/spec/params.h"

namespace covey {

struct LoadedJob {
  Job job;
  Diagnostics
      diagnostics;  // About this job alone, so that one broken job does not stop the others.
};

// `runtimes` are further Trainer runtimes and JobTemplates. What concerns no single job goes to
// `diagnostics`.
std::vector<LoadedJob> read_documents(std::vector<Node> documents, std::vector<Node> runtimes,
                                      const Params& set, Diagnostics& diagnostics);

// True if the document is another system's, and holds no job in Covey's own format.
bool is_foreign(const Node& document);

}  // namespace covey
