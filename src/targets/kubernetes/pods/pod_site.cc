#include "targets/kubernetes/pods/pod_site.h"

#include "base/format.h"
#include "base/json.h"
#include "base/sha256.h"
#include "job/spec/pod.h"
#include "runtime/link/far_shell.h"
#include "runtime/protocol/agent_messages.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {

PodSite::PodSite(const PodJob& job, PluginCaller caller)
    : job_(job),
      caller_(std::move(caller)),
      facts_{job.terms.id, job.terms.output, kPodFiles, kPodAgent, job.options.interface} {
  const auto is_on_host = [](const Node& pod) {
    return value_at(node_to_json(pod), {"spec", "hostNetwork"}) == true;
  };
  shares_network_ = is_on_host(job.options.pod) ||
                    std::ranges::any_of(job.gang.job.roles, is_on_host, &Role::pod);
}

std::string PodSite::hostname(const Role& role, int replica) const {
  const Job& job = job_.gang.job;
  const std::string stated = job.hostname_of(role, replica);
  std::string name = stated.empty() ? role.name : stated.substr(0, stated.find('.'));
  if (stated.empty() || (role.replicas > 1 && job.hostname_of(role, 0) == job.hostname_of(role, 1)))
    name += format("-{}", replica);
  return object_name(name);
}

std::string PodSite::code_directory(const Role& role) const {
  const Job& job = job_.gang.job;
  if (job.code && !job.code->mount_path.empty()) return job.code->mount_path;
  return role.setup.working_dir.empty() ? kPodCode : role.setup.working_dir;
}

std::string PodSite::host(const Role& role, int replica) const {
  return hostname(role, replica) + "." + job_.terms.service;
}

int PodSite::gate_port(const Role& role, int replica) const {
  if (!shares_network_) return kUsualGatePort;
  // Other pods may be on the same node.
  const std::string digest = sha256_of(job_.terms.id + role.name).substr(0, 8);
  return 20'000 + static_cast<int>((parse_integer(digest, 16).value() + replica) % 9'000);
}

std::optional<std::string> PodSite::deferred(std::string_view name) const {
  return shows_references_ ? format("$({})", name) : deferred_value(name);
}

bool PodSite::may_see_accelerators(const Role& role) const {
  return !job_.gang.lacks_command(role) || asks_for_devices(role);
}

int PodSite::cpus_per_process(const Role& role) const {
  if (role.resources.cpu_millis == 0 && role.process_count() == 1) return 0;
  return std::max(1, static_cast<int>(role.resources.cpu_millis / 1000 / role.process_count()));
}

std::optional<std::string> PodSite::inherited(const std::string& name) const {
  return name == "PATH" ? deferred(name) : std::nullopt;
}

std::string PodSite::command_socket(const Role& role, int replica) const {
  return format("@covey/{}/{}-{}", job_.terms.id, role.name, replica);
}

std::string PodSite::remote_command_socket(const Role& role, int replica) const {
  return covey::remote_command_socket({host(role, replica), gate_port(role, replica)},
                                      command_socket(role, replica), kPodKey);
}

Json PodSite::call_plugin(const std::string& name, const Json& request) {
  return caller_ ? caller_(name, request) : Json::parse(job_.terms.plugin_answers.at(name));
}

}  // namespace covey
