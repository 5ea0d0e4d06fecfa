#include "job/formats/batch/app_wrapper.h"

#include "job/formats/kubernetes/manifest.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

void inherit_heading(const Node& wrappers, Node& object) {
  Node& metadata = object.at("metadata");
  if (const Node* name = wrappers.find("namespace"); name != nullptr)
    metadata.at("namespace") = *name;
  const Node* labels = wrappers.find("labels");
  if (labels == nullptr) return;
  for (const Node::Entry& label : labels->entries) {
    Node& own = metadata.at("labels").at(label.key);
    if (own.is_null()) own = label.value;
  }
}

void warn_of_resets(const Field& annotations) {
  for (const char* key : {"retryLimit", "terminalExitCodes", "retryableExitCodes"}) {
    if (const Field field = annotations[std::string("workload.codeflare.dev.appwrapper/") + key])
      field.warning("has no effect: only the wrapped job's own policy restarts it",
                    "pass --retries N");
  }
}

}  // namespace

std::vector<Node> unwrap_components(const Field& wrapper) {
  // The second is the form of MCAD, from which AppWrappers came.
  const Field items = wrapper["spec"]["resources"]["GenericItems"];
  const Field list = items ? items : wrapper["spec"]["components"];
  const Node& heading = wrapper["metadata"].node();
  warn_of_resets(wrapper["metadata"]["annotations"]);
  const std::vector<Field> components = list.items();
  if (components.empty()) list.error("a component is required here");
  std::vector<Node> objects;
  if (components.size() * weight_of(heading) > kMaxExpandedBytes) {
    list.error("with the wrapper's labels on each, these are past the limit of 32 MiB");
    return objects;
  }
  for (const Field& component : components) {
    const Field object = component[items ? "generictemplate" : "template"];
    // Without a kind, it would be taken for a job in Covey's own format.
    if (!object["kind"].is_scalar()) {
      object.expected("a Kubernetes object, with its `kind`");
      continue;
    }
    inherit_heading(heading, objects.emplace_back(object.node()));
  }
  return objects;
}

}  // namespace covey
