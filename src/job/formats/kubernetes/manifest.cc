#include "job/formats/kubernetes/manifest.h"

#include <algorithm>

#include "job/spec/expansion.h"

namespace covey {
namespace {

void mark_as_text(Node* list, const char* key = nullptr) {
  if (list == nullptr) return;
  for (Node& item : list->items) {
    Node* value = key != nullptr ? item.find(key) : &item;
    if (value != nullptr && value->is_scalar()) value->quoted = true;
  }
}

// Takes the leading plain variables. From the first that needs more, order matters and they stay.
void take_env(const Field& field, Node& container, Role& role) {
  Node* list = container.find("env");
  if (list == nullptr || !list->is_list() || container.find("envFrom") != nullptr) return;
  ptrdiff_t taken = 0;
  std::unordered_map<std::string, size_t> positions;
  for (const Field& item : field["env"].items()) {
    const Field name = item["name"];
    const Field value = item["value"];
    const size_t known_keys = item.node().find("value") != nullptr ? 2 : 1;
    if (!name.is_scalar() || item.node().entries.size() != known_keys ||
        has_references(value.node().text)) {
      break;
    }
    const auto [position, is_new] = positions.emplace(name.node().text, role.env.size());
    if (is_new) role.env.emplace_back();
    role.env[position->second] = {name.text().value_or("_"), value.text().value_or(""),
                                  EnvSource::kText, name.place()};
    ++taken;
  }
  list->items.erase(list->items.begin(), list->items.begin() + taken);
  if (list->items.empty()) container.erase("env");
}

void take_command(const Field& field, Node& container, Job& job, Role& role) {
  Strings words = field["command"].texts();
  if (words.empty()) return;
  if (trim(words.front()).empty() && !field.diagnostics().has_errors())
    field["command"].error("starts with an empty word", "name a program to run");
  for (std::string& argument : field["args"].texts()) words.push_back(std::move(argument));
  job.where.record("roles." + role.name + ".command", field["command"].place());
  if (std::ranges::any_of(words, has_references)) return;
  role.command.argv = std::move(words);
  container.erase("command");
  container.erase("args");
}

// They stay in the pod unless plain limits say it all.
void take_resources(const Field& field, Node& container, Job& job, Role& role) {
  const Field resources = field["resources"];
  Diagnostics already_reported_by_adopt_pod;
  role.resources =
      read_container_resources(Field(resources.node(), "", already_reported_by_adopt_pod));
  job.where.record("roles." + role.name + ".resources", resources.place());
  const bool only_limits = resources.node().entries.size() == (resources["limits"] ? 1 : 0);
  if (only_limits && already_reported_by_adopt_pod.sorted().empty() && !resources.is_scalar()) {
    container.erase("resources");
  }
}

}  // namespace

Job start_import(Fields& root) {
  Job job;
  job.ship_workdir = false;
  root.accept({"apiVersion", "kind", "status"});
  job.where.record("", root["kind"].place());
  Fields metadata(root["metadata"], kLenient);
  metadata.accept({"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp",
                   "finalizers", "generation", "managedFields", "ownerReferences",
                   "resourceVersion", "selfLink", "uid", "clusterName"});
  std::string prefix = metadata["generateName"].text().value_or("");
  prefix.erase(prefix.find_last_not_of("-.") + 1);
  job.name = metadata["name"].text().value_or(prefix);
  job.where.record("name", metadata["name"].place());
  if (!metadata["name"] && !prefix.empty()) job.cluster.at("generateName") = Node::plain("true");
  for (const Field& label : metadata["labels"].entries()) {
    job.labels[label.key()] = label.text().value_or("");
  }
  if (const auto name = metadata["namespace"].text())
    job.cluster.at("namespace") = Node::string(*name);
  for (const Field& annotation : metadata["annotations"].entries()) {
    if (annotation.key() == "kubectl.kubernetes.io/last-applied-configuration") continue;
    job.cluster.at("annotations").at(annotation.key()) = Node::string(annotation.node().text);
  }
  return job;
}

Role& add_role(Job& job, std::string_view name, const Field& at, const Field& replicas,
               int usual_count) {
  Role role{.name = lower(name), .launch = Launch::kPerReplica};
  if (job.find_role(role.name) != nullptr) at.error("role " + quote(role.name) + " is given twice");
  role.replicas = replicas.integer(0).value_or(usual_count);
  job.where.record("roles." + role.name, at.place());
  job.where.record("roles." + role.name + ".replicas", replicas.place());
  return job.roles.emplace_back(std::move(role));
}

std::optional<RestartPolicy> import_pod(const Field& pod, std::string_view main_container, Job& job,
                                        Role& role) {
  job.where.record("roles." + role.name + ".pod", pod.place());
  const Field spec = pod["spec"];
  const std::vector<Field> containers = spec["containers"].items();
  const auto not_map = std::ranges::find_if_not(containers, &Field::is_map);
  if (containers.empty() || not_map != containers.end()) {
    (containers.empty() ? spec["containers"] : *not_map)
        .error("a container is required here", "a template has `spec: {containers: [...]}`");
    return std::nullopt;
  }
  auto main = std::ranges::find_if(containers, [&](const Field& container) {
    return container["name"].node().text == main_container;
  });
  if (main == containers.end()) main = containers.begin();

  role.pod = pod.node();
  Node& pod_spec = role.pod.at("spec");
  for (const char* key : {"containers", "initContainers"}) {
    if (pod_spec.find(key) == nullptr) continue;
    for (Node& container : pod_spec.at(key).items) {
      mark_as_text(container.find("command"));
      mark_as_text(container.find("args"));
      mark_as_text(container.find("env"), "value");
    }
  }
  std::vector<Node>& list = pod_spec.at("containers").items;
  const auto position = list.begin() + (main - containers.begin());
  std::rotate(list.begin(), position, position + 1);
  Node& container = list.front();
  role.image = (*main)["image"].text().value_or("");
  container.erase("image");
  take_command(*main, container, job, role);
  take_env(*main, container, role);
  take_resources(*main, container, job, role);
  if (container.entries.size() == 1 && container.find("name") != nullptr && list.size() == 1) {
    pod_spec.erase("containers");
  }

  if (const auto seconds = spec["terminationGracePeriodSeconds"].integer(0)) {
    const Duration grace = std::chrono::seconds(*seconds);
    job.grace_period =
        job.grace_period == kDefaultGracePeriod ? grace : std::max(job.grace_period, grace);
  }
  pod_spec.erase("restartPolicy");
  if (pod_spec.is_blank()) role.pod.erase("spec");
  if (Node* metadata = role.pod.find("metadata")) {
    metadata->prune();
    if (metadata->is_blank()) role.pod.erase("metadata");
  }
  if (role.pod.is_blank()) role.pod = {};
  return spec["restartPolicy"].choice<RestartPolicy>();
}

std::optional<int> named_port(const Role& role, std::string_view name) {
  Diagnostics ignored;
  const auto containers = Field(role.pod, "", ignored)["spec"]["containers"].items();
  if (containers.empty()) return std::nullopt;
  for (const Field& port : containers.front()["ports"].items()) {
    if (port["name"].node().text == name) return port["containerPort"].integer(1, 65535);
  }
  return std::nullopt;
}

Node& plugin_options(Job& job, const std::string& name) {
  auto plugin = std::ranges::find(job.plugins, name, &PluginChoice::name);
  if (plugin == job.plugins.end()) plugin = job.plugins.insert(plugin, {name});
  plugin->enabled = true;
  return plugin->options;
}

void drop_plugin(Job& job, const std::string& name) {
  plugin_options(job, name) = {};
  std::ranges::find(job.plugins, name, &PluginChoice::name)->enabled = false;
}

void keep(Job& job, std::string_view section, const Field& field) {
  if (!field || field.node().is_blank()) return;
  Node& kept = job.cluster.at(section).at(field.key()) = field.node();
  // Covey reads "2" as a number, and the API server would not.
  if (field.key() == "minAvailable" || field.key() == "ttlSecondsAfterFinished")
    kept.quoted = false;
}

Node portable_object(const Node& document) {
  Node object = document;
  object.erase("status");
  std::erase_if(object.at("metadata").entries, [](const Node::Entry& entry) {
    return entry.key != "name" && entry.key != "namespace" && entry.key != "labels";
  });
  for (const char* section : {"data", "stringData"}) {
    if (object.find(section) == nullptr) continue;
    for (Node::Entry& entry : object.at(section).entries)
      entry.value = Node::string(entry.value.text, entry.key_location);
  }
  return object;
}

size_t weight_of(const Node& node) {
  size_t weight = 64 + node.text.size();
  for (const Node& item : node.items) weight += weight_of(item);
  for (const Node::Entry& entry : node.entries) weight += entry.key.size() + weight_of(entry.value);
  return weight;
}

std::optional<Duration> read_seconds(const Field& field) {
  const int seconds = field.integer(0).value_or(0);
  return seconds > 0 ? std::optional<Duration>(std::chrono::seconds(seconds)) : std::nullopt;
}

}  // namespace covey
