#pragma once

// A JobFlow is a pipeline. Each of its flows runs the JobTemplate of the same name.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "job/spec/field.h"
#include "job/spec/job.h"

namespace covey {

struct FlowGraph {
  // Named as their templates are. A step's `document` is its patch.
  std::vector<PipelineStep> steps;
  bool deletes_jobs = false;  // Once all of them have completed.
};

// Needs no template. Reports unknown targets and cycles.
FlowGraph read_flow_graph(const Field& spec);

// The JobTemplates at hand, and which of them a JobFlow has taken.
class JobTemplates {
 public:
  void add(const Node& document);
  // Null if there is none. An empty namespace, on either side, matches any.
  const Node* take(const std::string& name, const std::string& in_namespace);
  bool is_taken(const Node& document) const { return taken_.contains(&document); }
  Strings names() const;

 private:
  std::multimap<std::string, const Node*> by_name_;
  std::set<const Node*> taken_;
};

Job read_job_flow(const Field& root, JobTemplates& templates);

}  // namespace covey
