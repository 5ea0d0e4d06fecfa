#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/formats/submarine/submarine.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

class Filler {
 public:
  Filler(std::map<std::string, std::string> values, Diagnostics& diagnostics)
      : values_(std::move(values)), diagnostics_(diagnostics) {}

  void fill(Node& node, const std::string& path) {
    for (Node& item : node.items) fill(item, path);
    for (Node::Entry& entry : node.entries)
      fill(entry.value, path.empty() ? entry.key : path + "." + entry.key);
    std::string filled;
    std::string_view rest = node.text;
    for (size_t open = rest.find("{{"); open != std::string_view::npos; open = rest.find("{{")) {
      const size_t close = rest.find("}}", open);
      if (close == std::string_view::npos || inserted_ > kMaxExpandedBytes) break;
      filled.append(rest.substr(0, open))
          .append(value_of(trim(rest.substr(open + 2, close - open - 2)), node, path));
      rest.remove_prefix(close + 2);
    }
    node.text = filled.append(rest);
  }

  // A parameter named as a path, like `spec.Worker.replicas`, replaces that value.
  void replace_paths(Node& experiment) {
    for (const auto& [name, value] : values_) {
      const Strings steps = split(name, '.');
      if (steps.size() < 2 || steps.size() > 4 || contains(name, ":") || used_.contains(name) ||
          names_a_resource(steps))
        continue;
      Node* node = experiment.find(steps.front());
      if (node != nullptr && steps.front() == "spec") node = node->find(steps[1]);
      if (node == nullptr) continue;
      for (size_t i = steps.front() == "spec" ? 2 : 1; i < steps.size(); ++i)
        node = &node->at(steps[i]);
      *node = Node::string(value, node->location);
      used_.insert(name);
    }
  }

  // One like `spec.Worker.resourceMap.cpu` changes that amount in the task's `resources`.
  void replace_resources(Node& experiment) {
    Node* tasks = experiment.find("spec");
    for (const auto& [name, value] : values_) {
      const Strings steps = split(name, '.');
      if (!names_a_resource(steps) || contains(name, ":")) continue;
      Node* task = tasks != nullptr ? tasks->find(steps[1]) : nullptr;
      if (task == nullptr) continue;
      auto amounts = submarine_resources(*task);
      amounts[submarine_resource_name(join(std::span(steps).subspan(3), "."))] = value;
      Strings items;
      for (const auto& [resource, amount] : amounts)
        items.push_back(format("{}={}", resource, amount));
      task->at("resources") = Node::string(join(items, ","), task->location);
      used_.insert(name);
    }
  }

  bool used(const std::string& name) const { return used_.contains(name); }

 private:
  static bool names_a_resource(const Strings& steps) {
    return steps.size() > 3 && steps[0] == "spec" && steps[2] == "resourceMap";
  }

  std::string value_of(std::string_view name, const Node& node, const std::string& path) {
    for (const std::string& key : {format("{}:{}", path, name), std::string(name)}) {
      const auto found = values_.find(key);
      if (found == values_.end()) continue;
      used_.insert(key);
      inserted_ += found->second.size();
      if (inserted_ > kMaxExpandedBytes) {
        diagnostics_.error({node.location, path},
                           "parameters expand to more than the limit of 32 MiB");
      }
      return found->second;
    }
    diagnostics_.error({node.location, path}, format("parameter {} has no value", quote(name)),
                       "declare it under `parameters`, and give it a value there or with --set");
    return {};
  }

  std::map<std::string, std::string> values_;
  std::set<std::string> used_;
  size_t inserted_ = 0;
  Diagnostics& diagnostics_;
};

}  // namespace

Node fill_template(const Field& root, const Params& parameters) {
  Fields fields(root, kLenient);
  fields.accept({"name", "author", "description"});
  std::map<std::string, std::string> values(parameters.rbegin(), parameters.rend());
  Strings declared;
  for (const Field& item : fields["parameters"].items()) {
    Fields parameter(item, kLenient);
    parameter.accept({"description"});
    const std::string name = parameter.required("name").text().value_or("");
    const bool required = parameter["required"].boolean().value_or(false);
    declared.push_back(name);
    if (const auto value = parameter["value"].text()) values.emplace(name, *value);
    if (required && !values.contains(name)) {
      parameter["name"].error("is required, and has no value", format("pass --set {}=VALUE", name));
      values.emplace(name, "");
    }
  }
  Node experiment = fields["experimentSpec"].node();
  Filler filler(std::move(values), root.diagnostics());
  filler.fill(experiment, "");
  filler.replace_paths(experiment);
  filler.replace_resources(experiment);
  for (const auto& [name, value] : parameters) {
    const bool known =
        std::ranges::count(declared, name) > 0 || (name.starts_with("spec.") && filler.used(name));
    if (known) continue;
    root.diagnostics().error({{}, "--set"}, "the template has no parameter " + quote(name),
                             suggest(name, declared));
  }
  return experiment;
}

}  // namespace covey
