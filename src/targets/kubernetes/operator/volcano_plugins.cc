#include "targets/kubernetes/operator/volcano_plugins.h"

#include "base/format.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "targets/kubernetes/api/objects.h"
#include "targets/kubernetes/operator/pod_site.h"
#include "targets/kubernetes/operator/pods.h"
#include "targets/kubernetes/pods/pod_edits.h"

namespace covey {
namespace {

// One that the reader has kept, since it only matters on a cluster.
std::string plugin_argument(const Job& job, std::string_view plugin, std::string_view flag,
                            std::string otherwise) {
  const std::string prefix = format("--{}=", flag);
  const Json kept = kept_for(job, "volcano");
  for (const Json& argument : value_at(kept, {"plugins", plugin})) {
    const std::string text = text_in(argument, {});
    if (text.starts_with(prefix)) otherwise = text.substr(prefix.size());
  }
  return otherwise;
}

int port_number(const std::string& text, int usual) {
  const int64_t port = parse_integer(text).value_or(0);
  return port > 0 && port <= UINT16_MAX ? static_cast<int>(port) : usual;
}

// Null if the job has no such task.
const Role* task_playing(const Job& job, std::string_view plugin, const std::string& part) {
  const Node& named = option_of(job, plugin, part);
  return job.find_role(named.is_null() ? part : lower(named.text));
}

Json& template_of(Blueprint& blueprint, const Role& role) {
  return blueprint.roles.at(static_cast<size_t>(&role - blueprint.job().roles.data())).pod;
}

void isolate_job(Blueprint& blueprint) {
  const JobHead& head = blueprint.head;
  const Json own{{"matchLabels", {{kOwnerLabel, head.uid}}}};
  Json policy = head.owned("networking.k8s.io/v1", "NetworkPolicy", head.name);
  policy["spec"] = {{"podSelector", own}, {"policyTypes", Strings{"Ingress"}}};
  policy["spec"]["ingress"][0]["from"][0]["podSelector"] = own;
  blueprint.objects.push_back(std::move(policy));
}

void share_ssh_keys(Blueprint& blueprint) {
  const JobHead& head = blueprint.head;
  const Job& job = blueprint.job();
  const std::string directory = plugin_argument(job, "ssh", "ssh-key-file-path", "/root/.ssh");
  const std::string name = head.name + "-ssh";
  Json secret = head.owned("v1", "Secret", name);
  // By pattern, so that it still holds when the job is scaled.
  secret["stringData"]["config"] = format(
      "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
      "Host {0}-* !*.*\n  HostName %h.{0}\nHost {0}-*\n  Port {1}\n",
      head.name, port_number(plugin_argument(job, "ssh", "ssh-port", ""), 22));
  blueprint.objects.push_back(std::move(secret));
  // In a directory of their own, since sshd refuses the mode that a volume's root has.
  Json source{{"secretName", name}, {"defaultMode", directory == "/root/.ssh" ? 0600 : 0644}};
  for (const auto& [key, path] : {std::pair{"ssh-privatekey", "id_rsa"},
                                  {"ssh-publickey", "id_rsa.pub"},
                                  {"ssh-publickey", "authorized_keys"},
                                  {"config", "config"}}) {
    source["items"].push_back({{"key", key}, {"path", format(".ssh/{}", path)}});
  }
  for (RoleBlueprint& role : blueprint.roles) {
    add_volume(role.pod, name, {{"secret", source}});
    add_mount_everywhere(role.pod, name, directory, ".ssh");
  }
}

void start_ray(Blueprint& blueprint) {
  const Job& job = blueprint.job();
  const Role* head = task_playing(job, "ray", "head");
  if (head == nullptr) return;
  const int port = port_number(option_of(job, "ray", "preferredPort").text, 6379);
  const int dashboard = port_number(plugin_argument(job, "ray", "dashboardPort", ""), 8265);
  const int client = port_number(plugin_argument(job, "ray", "clientPort", ""), 10001);
  const auto run = [&](const Role& role, const std::string& script) {
    Json& container = main_container_in(template_of(blueprint, role));
    container["command"] = Strings{"sh", "-c", script};
    container.erase("args");
  };
  run(*head, format("ray start --head --block --dashboard-host=0.0.0.0 --port={} "
                    "--dashboard-port={} --ray-client-server-port={}",
                    port, dashboard, client));
  if (const Role* worker = task_playing(job, "ray", "worker"))
    run(*worker, format("ray start --block --address={}:{}", job.hostname_of(*head, 0), port));
  Json service = blueprint.head.owned("v1", "Service", job.name + "-head-svc");
  service["spec"]["selector"] = role_labels(blueprint, *head);
  for (const auto& [name, number] :
       {std::pair{"gcs", port}, {"dashboard", dashboard}, {"client-server", client}}) {
    service["spec"]["ports"].push_back({{"name", name}, {"port", number}});
  }
  blueprint.objects.push_back(std::move(service));
}

}  // namespace

void arrange_host_files(Blueprint& blueprint) {
  constexpr std::string_view kFolder = "hosts/";
  const std::string name = blueprint.head.name + "-svc";
  Json files = blueprint.head.owned("v1", "ConfigMap", name);
  for (const auto& [path, file] : blueprint.planner->files()) {
    if (path.starts_with(kFolder)) files["data"][path.substr(kFolder.size())] = file.content;
  }
  if (!files.contains("data")) return;
  blueprint.objects.push_back(std::move(files));
  // A Volcano task may mount it again, by this name.
  const std::string volume = blueprint.head.family == Family::kVolcano ? name : "covey-hosts";
  const std::string& asked = option_of(blueprint.job(), "svc", "mountPath").text;
  for (RoleBlueprint& role : blueprint.roles) {
    add_volume(role.pod, volume, {{"configMap", {{"name", name}}}});
    if (!asked.empty()) add_mount_everywhere(role.pod, volume, asked);
    if (blueprint.head.family == Family::kCovey)
      add_mount_everywhere(role.pod, volume, format("{}/hosts", kPluginFiles));
  }
}

void arrange_volcano_plugins(Blueprint& blueprint, const Json& object) {
  const Job& job = blueprint.job();
  const Json& listed = value_at(object, {"spec", "plugins"});
  if (has_subdomain(blueprint) &&
      plugin_argument(job, "svc", "disable-network-policy", "") != "true") {
    isolate_job(blueprint);
  }
  if (listed.contains("ssh") || blueprint.gang.launches_remotely()) share_ssh_keys(blueprint);
  if (listed.contains("ray")) start_ray(blueprint);
  for (RoleBlueprint& role : blueprint.roles) {
    if (listed.contains("pytorch")) {
      add_port(main_container_in(role.pod), "pytorchjob-port",
               port_number(option_of(job, "pytorch", "preferredPort").text, 23456));
    }
    if (listed.contains("mpi")) {
      add_port(main_container_in(role.pod), "mpijob-port",
               port_number(plugin_argument(job, "mpi", "port", ""), 22));
    }
    for (size_t index = 0; index < job.volumes.size(); ++index)
      add_mount_everywhere(role.pod, format("volume-{}", index), job.volumes[index].mount_path);
  }
}

}  // namespace covey
