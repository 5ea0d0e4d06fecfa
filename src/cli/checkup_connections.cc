#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/json.h"
#include "base/version.h"
#include "cli/checkup.h"
#include "cli/client/server_client.h"
#include "cli/profiles.h"
#include "runtime/store/server_lock.h"
#include "runtime/store/store.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/pods/options.h"
#include "targets/kubernetes/run/installation.h"
#include "targets/slurm/client.h"
#include "targets/slurm/options.h"

namespace covey {
namespace {

Finding examine_server() {
  try {
    std::optional<ServerClient> client = ServerClient::configured();
    if (!client && !look_for_server(default_home()).pid)
      return {"server", Health::kAbsent, "none is running",
              "`covey submit` and `covey ui` start one"};
    if (!client) client = ServerClient::of_store(default_home(), false);
    client->set_patience({});
    const Json server = client->call({"GET", "/server"});
    const std::string text = format("Covey {} on {}, where you are {}", server.value("version", ""),
                                    server.value("host", ""), server.value("user", ""));
    if (server.value("diskIsFull", false))
      return {"server", Health::kBroken, "its disk is full", "`covey rm` makes room"};
    if (server["version"] == version()) return {"server", Health::kOk, text};
    return {"server", Health::kWarning, text,
            format("this is Covey {}; restart the server to upgrade it", version())};
  } catch (const Error& error) {
    return {"server", Health::kBroken, error.what(),
            "check COVEY_SERVER, COVEY_TOKEN and COVEY_CA_FILE"};
  }
}

bool has_default_kubeconfig() {
  return get_env("KUBECONFIG") || get_env("KUBERNETES_SERVICE_HOST") ||
         exists(get_env("HOME").value_or("") + "/.kube/config");
}

Finding examine_kubernetes(const std::string& topic, const KubeOptions& options) {
  if (topic == "kubernetes" && options.cluster.kubeconfig.empty() && !has_default_kubeconfig())
    return {topic, Health::kAbsent, "there is no kubeconfig", "set KUBECONFIG, as for kubectl"};
  try {
    KubeApi api(std::make_shared<Cluster>(read_kubeconfig(options.cluster)),
                std::chrono::seconds(2));
    const Kubeconfig& config = api.cluster()->config();
    const std::string space = config.namespace_for(options.in_namespace);
    const std::string release = api.get("/version").value("gitVersion", "");
    check_rights(api, space);
    return {topic, Health::kOk, format("{} at {}, namespace {}", release, config.server, space)};
  } catch (const std::exception& error) {
    return {topic, Health::kBroken, error.what(), "see whether `kubectl get pods` works"};
  }
}

Finding examine_slurm(const std::string& topic, const SlurmOptions& options) {
  if (!find_program("sbatch", get_env("PATH").value_or("")))
    return {topic, Health::kAbsent, "no sbatch is on PATH", "run Covey on a login node"};
  try {
    const Strings chosen = split(options.partition, ',');
    std::set<std::string> nodes;
    std::set<std::string> partitions;
    for (const NodeOffer& offer : SlurmClient::of_this_process().offers()) {
      partitions.insert(offer.partition);
      const bool is_meant = chosen.empty() || std::ranges::count(chosen, offer.partition) > 0;
      if (is_meant && offer.takes_jobs()) nodes.insert(offer.name);
    }
    for (const std::string& wanted : chosen) {
      if (!partitions.contains(wanted))
        return {topic, Health::kBroken, "there is no partition " + quote(wanted),
                "choose from: " + join(partitions, ", ")};
    }
    if (nodes.empty())
      return {topic, Health::kWarning, "no node takes jobs", "`sinfo -R` says why"};
    return {topic, Health::kOk,
            format("{} up, in {}", counted(std::ssize(nodes), "node"), join(partitions, ", "))};
  } catch (const Error& error) {
    return {topic, Health::kBroken, error.what(), "see whether `sinfo` works"};
  }
}

Finding examine_target(const std::string& name) {
  Diagnostics diagnostics;
  Job job;
  aim_at(job, name, {}, diagnostics);
  const TargetType type = job.target.type;
  const KubeOptions kube =
      type == TargetType::kKubernetes ? read_kube_options(job, diagnostics) : KubeOptions();
  const SlurmOptions slurm =
      type == TargetType::kSlurm ? read_slurm_options(job, diagnostics) : SlurmOptions();
  for (const Diagnostic& found : diagnostics.sorted()) {
    if (found.severity != Severity::kError) continue;
    return {name, Health::kBroken, split(render(found, false), '\n').front(),
            found.hint.empty() ? "mend " + config_path() : found.hint};
  }
  if (type == TargetType::kKubernetes) return examine_kubernetes(name, kube);
  return type == TargetType::kSlurm ? examine_slurm(name, slurm)
                                    : Finding{name, Health::kOk, "this machine"};
}

}  // namespace

std::vector<Finding> examine_connections() {
  std::vector<Finding> findings{examine_server()};
  try {
    for (const std::string& name : target_names()) {
      if (name != "local") findings.push_back(examine_target(name));
    }
  } catch (const Error& error) {
    findings.push_back(
        {"profiles", Health::kBroken, error.what(), "mend it, or unset COVEY_CONFIG"});
  }
  return findings;
}

}  // namespace covey
