#include "job/formats/batch/job_controller.h"

#include <algorithm>

#include "base/format.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/spec/limits.h"
#include "job/spec/pod_marks.h"
#include "job/spec/pod_names.h"

namespace covey {
namespace {

constexpr const char* kIndexVariable = "JOB_COMPLETION_INDEX";
constexpr const char* kDefaultContainer = "kubectl.kubernetes.io/default-container";

int count_pods(Fields& batch, bool is_indexed) {
  const int parallelism = batch["parallelism"].integer(1, kMaxProcesses).value_or(1);
  const Field field = batch["completions"];
  const int completions = field.integer(1, kMaxProcesses).value_or(parallelism);
  if (!field && is_indexed && parallelism > 1)
    field.error("is required in an Indexed Job", format("add `completions: {}`", parallelism));
  if (completions > parallelism) {
    field.error(format("{} pods are to run {} at a time, and Covey starts a job's pods together",
                       completions, parallelism),
                format("set `parallelism: {}`; or, for a list of tasks, write a job with a `sweep` "
                       "and its `parallel`",
                       completions));
  }
  return completions;
}

// All containers of a Job's pod are equals, while a replica ends with its main one.
std::string choose_main_container(const Field& pod) {
  const std::vector<Field> containers = pod["spec"]["containers"].items();
  if (containers.empty()) return "";
  const auto name_of_one = [](const Field& container) { return container["name"].node().text; };
  std::string stated = pod["metadata"]["annotations"][kDefaultContainer].node().text;
  if (std::ranges::count(containers, stated, name_of_one) > 0) return stated;
  const auto with_device = std::ranges::find_if(containers, [](const Field& container) {
    return std::ranges::any_of(container["resources"]["limits"].node().entries,
                               [](const Node::Entry& limit) { return contains(limit.key, "/"); });
  });
  std::string name = name_of_one(with_device != containers.end() ? *with_device : containers[0]);
  if (containers.size() > 1) {
    pod["spec"]["containers"].warning(
        format("Covey waits only for {}, and stops the other containers when it ends", quote(name)),
        format("name the one to wait for in the pod's annotation {}", kDefaultContainer));
  }
  return name;
}

bool has_index_variable(const Node& container) {
  const Node* env = container.find("env");
  return env != nullptr && std::ranges::any_of(env->items, [](const Node& variable) {
           return variable.text_at("name") == kIndexVariable;
         });
}

// It comes last, so a command can refer to it and another variable cannot.
void add_index_variable(Node& container) {
  if (!container.is_map() || has_index_variable(container)) return;
  Node& env = container.at("env");
  if (env.is_null()) env = Node::list();
  if (!env.is_list()) return;
  Node& variable = env.items.emplace_back();
  variable.at("name") = Node::plain(kIndexVariable);
  variable.at("valueFrom").at("fieldRef").at("fieldPath") =
      Node::string(format("metadata.annotations['{}']", kCompletionIndexMark));
}

void give_index(const std::string& main_container, Role& role) {
  Node& spec = role.pod.at("spec");
  Node& containers = spec.at("containers");
  if (containers.items.empty()) {
    containers = Node::list();
    containers.items.emplace_back().at("name") =
        Node::string(main_container.empty() ? "main" : main_container);
  }
  const bool main_has_its_own = std::ranges::count(role.env, kIndexVariable, &EnvVar::name) > 0;
  for (size_t i = main_has_its_own ? 1 : 0; i < containers.items.size(); ++i)
    add_index_variable(containers.items[i]);
  if (Node* list = spec.find("initContainers"))
    std::ranges::for_each(list->items, add_index_variable);
}

// An empty value in place of one of these would pass unnoticed.
void check_field_paths(const Field& pod, bool is_indexed) {
  for (const Node* path : field_paths_in(pod.node())) {
    const Place place{path->location, "fieldPath"};
    if (path->text.ends_with("restart-attempt']") || path->text.ends_with("failure-count']")) {
      pod.diagnostics().error(place, "Covey does not keep this count",
                              "$COVEY_ATTEMPT counts a replica's attempts, from 1");
    } else if (!is_indexed && contains(path->text, kCompletionIndexMark)) {
      pod.diagnostics().error(place, "only the pods of an Indexed Job have an index",
                              "add `completionMode: Indexed`");
    }
  }
}

void add_controllers_marks(const BatchJobPlace& place, Role& role) {
  const bool reads_annotations = std::ranges::any_of(
      field_paths_in(role.pod),
      [](const Node* path) { return path->text.starts_with("metadata.annotations"); });
  Node& metadata = role.pod.at("metadata");
  for (const char* key : {"job-name", "batch.kubernetes.io/job-name"})
    metadata.at("labels").at(key) = Node::string(place.name);
  // Those of a manifest that came from a cluster would make its Job adopt the pods.
  for (const char* key : {"controller-uid", "batch.kubernetes.io/controller-uid"})
    metadata.at("labels").erase(key);
  for (const auto& [key, value] : place.marks) {
    metadata.at("labels").at(key) = Node::string(value);
    if (reads_annotations) metadata.at("annotations").at(key) = Node::string(value);
  }
}

}  // namespace

void read_controlled_pods(const Field& spec, const BatchJobPlace& place, Job& job, Role& role) {
  Fields batch(spec, kLenient);
  batch.accept({"activeDeadlineSeconds"});
  const auto mode = batch["completionMode"].one_of({"NonIndexed", "Indexed"});
  const bool is_indexed = mode ? *mode == 1 : place.is_indexed_by_default;
  for (const char* key : {"backoffLimitPerIndex", "maxFailedIndexes", "successPolicy"}) {
    if (batch[key] && !is_indexed) batch[key].error("needs `completionMode: Indexed`");
  }
  role.replicas = count_pods(batch, is_indexed);
  job.where.record("roles." + role.name + ".replicas", batch["parallelism"].place());
  const Field pod = batch["template"];
  const std::string main = choose_main_container(pod);
  read_batch_pods(batch, {main, is_indexed, place.on_failure}, job, role);
  check_field_paths(pod, is_indexed);
  add_controllers_marks(place, role);
  if (is_indexed) give_index(main, role);

  // Not `{job}`: the commands spell these names out, whatever --name says.
  role.hostname = place.name + "-{replica}";
  if (!is_indexed) role.hostname = pod["spec"]["hostname"].text().value_or(role.hostname);
  if (!place.subdomain.empty()) role.pod.at("spec").at("subdomain") = Node::string(place.subdomain);
  if (const std::string subdomain = stated_subdomain(role); !subdomain.empty())
    role.hostname += "." + subdomain;
}

Job start_batch_import(Fields& root) {
  Job job = start_import(root);
  if (job.name.empty()) root["metadata"]["name"].error("is required");
  job.cluster.at("batch").at("kind") = Node::plain(root["kind"].node().text);
  plugin_options(job, "env").at("taskIndex") = Node::plain("false");
  drop_plugin(job, "svc");
  return job;
}

}  // namespace covey
