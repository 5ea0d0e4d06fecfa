#include "job/formats/volcano/job_flow.h"

#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/covey_writer.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/formats/pipeline.h"
#include "job/formats/volcano/patch.h"
#include "job/formats/volcano/volcano.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

constexpr size_t kLongestFlowName = 63;

std::string heading_text(const Node& document, std::string_view key) {
  const Node* metadata = document.find("metadata");
  return metadata != nullptr ? metadata->text_at(key) : "";
}

PipelineStep read_flow(const Field& item) {
  Fields fields(item, kLenient);
  const Field name = fields.required("name", "name a JobTemplate");
  PipelineStep step{.name = name.text().value_or(""), .place = name.place()};
  if (name.is_scalar() && (step.name.empty() || step.name.size() > kLongestFlowName ||
                           !only_alphanumeric_or(step.name, "_-"))) {
    name.error("cannot be part of a job's name", "use up to 63 letters, digits and '-'");
  }

  Fields depends(fields["dependsOn"], kLenient);
  std::set<std::string> targets;
  for (const Field& target : depends["targets"].items()) {
    const auto earlier = target.text();
    if (!earlier || !targets.insert(*earlier).second) continue;
    step.after.push_back(*earlier);
    step.after_places.push_back(target.place());
  }
  if (depends["probe"])
    depends["probe"].warning("has no effect, as in Volcano: the targets have to complete");

  // The CRD has the first, and Volcano's documentation the second.
  Fields patch(fields["patch"], kLenient);
  const Field changes = patch["jobSpec"] ? patch["jobSpec"] : patch["spec"];
  if (changes && !changes.is_map()) changes.expected("a part of a job's `spec`");
  step.document = changes.node();
  return step;
}

void check_flow_order(const std::vector<PipelineStep>& steps, Diagnostics& diagnostics) {
  Diagnostics found;
  check_step_order(steps, found);
  for (Diagnostic diagnostic : found.sorted()) {
    diagnostic.hint = replace_all(diagnostic.hint, "an `after`", "a `dependsOn`");
    diagnostics.add(std::move(diagnostic));
  }
}

// The job that Volcano would create for the step, in Covey's format. Null if it has errors.
Node flow_job_document(const Job& flow, const PipelineStep& step, Node manifest,
                       Diagnostics& diagnostics) {
  patch_volcano_spec(manifest.at("spec"), step.document);
  Node& metadata = manifest.at("metadata");
  metadata.at("name") = Node::string(
      flow.name.empty() ? step.name : format("{}-{}", flow.name, step.name), step.place.location);
  if (const Node* in_namespace = flow.cluster.find("namespace"))
    metadata.at("namespace") = *in_namespace;
  Diagnostics found;
  const Job job = read_volcano_job(Field(manifest, "", found));
  diagnostics.absorb(found);
  return found.has_errors() ? Node() : node_from_json(write_covey(job), job.where("").location);
}

}  // namespace

FlowGraph read_flow_graph(const Field& spec) {
  Fields fields(spec, kLenient);
  FlowGraph graph{.deletes_jobs = fields["jobRetainPolicy"].one_of({"retain", "delete"}) == 1};
  const Field flows = fields["flows"];
  if (flows.node().items.size() > kMaxSteps) {
    flows.error("has more than the limit of 10,000 steps");
    return graph;
  }
  std::set<std::string> names;
  for (const Field& item : flows.items()) {
    PipelineStep step = read_flow(item);
    if (step.name.empty()) continue;
    if (names.insert(step.name).second) {
      graph.steps.push_back(std::move(step));
    } else {
      spec.diagnostics().error(step.place, quote(step.name) + " is given twice",
                               "a JobFlow runs a template once; copy it under another name");
    }
  }
  check_flow_order(graph.steps, spec.diagnostics());
  return graph;
}

void JobTemplates::add(const Node& document) {
  by_name_.emplace(heading_text(document, "name"), &document);
}

const Node* JobTemplates::take(const std::string& name, const std::string& in_namespace) {
  const Node* best = nullptr;
  for (auto [entry, end] = by_name_.equal_range(name); entry != end; ++entry) {
    const std::string its = heading_text(*entry->second, "namespace");
    if (best == nullptr && (its.empty() || in_namespace.empty())) best = entry->second;
    if (its != in_namespace) continue;
    best = entry->second;
    break;
  }
  taken_.insert(best);
  return best;
}

Strings JobTemplates::names() const {
  Strings names;
  for (const auto& [name, document] : by_name_) names.push_back(name);
  return names;
}

Job read_job_flow(const Field& root, JobTemplates& templates) {
  Diagnostics& diagnostics = root.diagnostics();
  Fields top(root, kLenient);
  Job flow = start_import(top);
  const Field spec = top.required("spec");
  flow.steps = read_flow_graph(spec).steps;
  flow.where.record("steps", spec["flows"].place());
  if (flow.steps.empty()) {
    if (!diagnostics.has_errors()) spec["flows"].error("is empty", "write it like [{name: train}]");
    // A job with no role would get further errors.
    flow.roles.push_back({.name = "worker"});
  }
  for (PipelineStep& step : flow.steps) {
    const Node* pattern = templates.take(step.name, heading_text(root.node(), "namespace"));
    if (pattern == nullptr && !diagnostics.full()) {
      const auto near = nearest(step.name, templates.names());
      diagnostics.error(step.place, "there is no JobTemplate " + quote(step.name),
                        near && near != step.name
                            ? format("did you mean {}?", quote(*near))
                            : "put it in this file and in the JobFlow's namespace, or name its "
                              "file with --runtime FILE");
    }
    step.document =
        pattern != nullptr ? flow_job_document(flow, step, *pattern, diagnostics) : Node();
    // The cause has been reported, and an empty step would get an error of its own.
    if (step.document.is_null()) step.document.at("command") = Node::string("true");
  }
  return flow;
}

}  // namespace covey
