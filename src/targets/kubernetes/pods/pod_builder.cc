#include "targets/kubernetes/pods/pod_builder.h"

#include <algorithm>
#include <utility>

#include "base/json.h"
#include "base/text.h"
#include "job/spec/expansion.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/pods/agent_pod.h"
#include "targets/kubernetes/pods/pod_edits.h"

namespace covey {
namespace {

// Text with deferred values, in the kubelet's own notation for them.
std::string for_kubelet(std::string_view text) {
  std::string written;
  bool is_name = false;
  const bool has_names = text.find('\0') != std::string_view::npos;
  for (const std::string& piece : split(text, '\0')) {
    if (std::exchange(is_name, !is_name)) {
      written += "$(" + piece + ")";
    } else {
      written += has_names ? replace_all(piece, "$", "$$") : escape_references(piece);
    }
  }
  return written;
}

void wire_containers(Json& pod, const ReplicaPodSpec& spec, const ProcessPlan& process) {
  const auto wire = [&](Json& container) {
    if (spec.conventions.is_native) {
      // An agent sets the rest itself, for each process.
      const bool has_agent =
          spec.start >= PodStart::kUnderAgent && &container == &main_container_in(pod);
      add_variables(container, process.env, has_agent);
      return;
    }
    for (const Setting& setting : process.env)
      put_variable(container, setting.name, escape_references(setting.value));
  };
  for (Json& container : pod["spec"]["containers"]) {
    wire(container);
    if (spec.conventions.wired == Wired::kMain) return;
  }
  if (spec.conventions.wired != Wired::kInitContainersToo ||
      !pod["spec"].contains("initContainers"))
    return;
  for (Json& container : pod["spec"]["initContainers"]) wire(container);
}

void run_directly(Json& container, const Command& command) {
  if (command.empty()) return;
  Strings words = command.to_argv();
  std::ranges::transform(words, words.begin(), for_kubelet);
  container["command"] = words;
  container.erase("args");
}

// A container's own has 64 MiB, which data loaders and NCCL outgrow.
void add_shared_memory(Json& pod, const std::string& size) {
  if (value_at(pod, {"spec", "hostIPC"}) == true ||
      has_entry(value_at(main_container_in(pod), {"volumeMounts"}), "mountPath", "/dev/shm")) {
    return;
  }
  Json source{{"medium", "Memory"}};
  if (!size.empty()) source["sizeLimit"] = size;
  add_volume(pod, "covey-shm", {{"emptyDir", std::move(source)}});
  add_mount(main_container_in(pod), "covey-shm", "/dev/shm");
}

}  // namespace

void add_variables(Json& container, const std::vector<Setting>& settings, bool only_mentioned) {
  Json own = value_at(container, {"env"}).is_array() ? container["env"] : Json::array();
  const std::string mentions = only_mentioned ? dump(own) : "";
  Json env = Json::array();
  for (const Setting& setting : settings) {
    if (setting.set_by == "spec" || setting.name == "PATH") continue;
    if (only_mentioned && !contains(mentions, "$(" + setting.name + ")")) continue;
    if (setting.overrides_spec) {
      std::erase_if(own.get_ref<Json::array_t&>(),
                    [&](const Json& old) { return text_in(old, {"name"}) == setting.name; });
    }
    if (!has_entry(own, "name", setting.name))
      env.push_back({{"name", setting.name}, {"value", for_kubelet(setting.value)}});
  }
  env.insert(env.end(), own.begin(), own.end());
  if (!env.empty()) container["env"] = std::move(env);
}

bool needs_agent(const Role& role, const ReplicaPlan& plan) {
  return plan.processes.size() != role.setup.companions.size() + 1 ||
         !plan.processes.back().handoff.awaits.empty();
}

void build_pod(Json& pod, const ReplicaPodSpec& spec, const ReplicaPlan& plan,
               LaunchReplica& order) {
  pod["metadata"]["labels"].update(marks_of(spec.conventions, spec.marks, PodMark::kLabel));
  if (const Json notes = marks_of(spec.conventions, spec.marks, PodMark::kAnnotation);
      !notes.empty())
    pod["metadata"]["annotations"].update(notes);
  if (!spec.hostname.empty()) {
    pod["spec"]["hostname"] = spec.hostname;
    pod["spec"]["subdomain"] = spec.subdomain;
    if (value_at(pod, {"spec", "hostNetwork"}) == true)
      pod["spec"].emplace("dnsPolicy", "ClusterFirstWithHostNet");
  }
  const auto main = std::ranges::find_if(plan.processes, [](const ProcessPlan& process) {
    return is_main(process.kind) || process.kind == ProcessKind::kShell;
  });
  const ProcessPlan& first = main != plan.processes.end() ? *main : plan.processes.back();
  wire_containers(pod, spec, first);
  if (spec.start == PodStart::kDirectly) run_directly(main_container_in(pod), first.command);
  if (spec.start == PodStart::kUnderAgent) run_alone_under_agent(pod, order, spec.agent_image);
  if (spec.start == PodStart::kAtGate) {
    mask_pod_secrets(pod, order);
    start_with(pod, StaticProgram::kAgent, {"__gate", std::to_string(spec.gate_port)},
               spec.agent_image);
  } else if (plan.ready_port > 0) {
    main_container_in(pod).emplace(
        "readinessProbe", Json{{"tcpSocket", {{"port", *plan.ready_port}}}, {"periodSeconds", 1}});
  }
  if (spec.shared_memory) add_shared_memory(pod, *spec.shared_memory);
}

}  // namespace covey
