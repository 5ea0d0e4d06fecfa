#include "targets/kubernetes/operator/mpi_access.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "targets/kubernetes/operator/pod_table.h"
#include "targets/kubernetes/operator/pods.h"
#include "targets/kubernetes/pods/pod_edits.h"

namespace covey {
namespace {

constexpr const char* kHostfile = "/etc/mpi/hostfile";
constexpr const char* kKubexec = "/etc/mpi/kubexec.sh";
constexpr const char* kSshPatience = "-o ConnectionAttempts=10";

std::string mpi_config_name(const JobHead& head) {
  return head.name + head.conventions().mpi_config;
}

// The PRTE_ variables say the same to Open MPI 5, which has renamed its settings.
void set_ssh_variables(const Job& job, Json& launcher) {
  const auto worker = std::ranges::max_element(job.roles, {}, &Role::process_count);
  const std::string slots = std::to_string(worker->process_count());
  const std::string implementation = lower(option_of(job, "mpi", "implementation").text);
  if (implementation == "intel") {
    put_variable(launcher, "I_MPI_HYDRA_HOST_FILE", kHostfile);
    put_variable(launcher, "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", kSshPatience);
    put_variable(launcher, "I_MPI_PERHOST", slots);
  } else if (implementation == "mpich") {
    put_variable(launcher, "HYDRA_HOST_FILE", kHostfile);
    put_variable(launcher, "HYDRA_LAUNCH_EXTRA_ARGS", kSshPatience);
  } else {
    put_variable(launcher, "OMPI_MCA_orte_keep_fqdn_hostnames", "true");
    put_variable(launcher, "OMPI_MCA_orte_default_hostfile", kHostfile);
    put_variable(launcher, "OMPI_MCA_plm_rsh_args", kSshPatience);
    put_variable(launcher, "OMPI_MCA_orte_set_default_slots", slots);
    put_variable(launcher, "PRTE_MCA_prte_keep_fqdn_hostnames", "true");
    put_variable(launcher, "PRTE_MCA_prte_default_hostfile", kHostfile);
    put_variable(launcher, "PRTE_MCA_plm_ssh_args", kSshPatience);
  }
}

void mount_ssh_keys(const std::string& secret, const std::string& directory, Json& pod) {
  Json source{{"secretName", secret},
              {"items",
               {{{"key", "ssh-privatekey"}, {"path", "id_rsa"}},
                {{"key", "ssh-publickey"}, {"path", "id_rsa.pub"}},
                {{"key", "ssh-publickey"}, {"path", "authorized_keys"}}}}};
  // Another user could not read them with this mode.
  if (directory == "/root/.ssh") source["defaultMode"] = 0600;
  add_volume(pod, "ssh-auth", {{"secret", std::move(source)}});
  add_mount(main_container_in(pod), "ssh-auth", directory);
}

void allow_exec(Blueprint& blueprint, Json& launcher_pod) {
  constexpr const char* kRbac = "rbac.authorization.k8s.io";
  const JobHead& head = blueprint.head;
  const std::string name = head.name + "-launcher";
  Json role = head.owned(format("{}/v1", kRbac), "Role", name);
  const auto add_rule = [&](const char* resource, const Strings& verbs) -> Json& {
    role["rules"].push_back(
        {{"apiGroups", Strings{""}}, {"resources", Strings{resource}}, {"verbs", verbs}});
    return role["rules"].back();
  };
  add_rule("pods", {"get", "list", "watch"});
  // An empty list of names would mean every pod.
  if (const Role* worker = blueprint.job().find_role("worker"); worker && worker->replicas > 0) {
    Json& names = add_rule("pods/exec", {"create", "get"})["resourceNames"];
    for (int index = 0; index < worker->replicas; ++index)
      names.push_back(pod_name_of(blueprint, *worker, index));
  }
  Json& spec = launcher_pod["spec"];
  if (!spec.contains("serviceAccountName")) {
    spec["serviceAccountName"] = name;
    blueprint.objects.push_back(head.owned("v1", "ServiceAccount", name));
  }
  Json binding = head.owned(format("{}/v1", kRbac), "RoleBinding", name);
  binding["roleRef"] = {{"apiGroup", kRbac}, {"kind", "Role"}, {"name", name}};
  binding["subjects"].push_back({{"kind", "ServiceAccount"},
                                 {"name", spec["serviceAccountName"]},
                                 {"namespace", head.in_namespace}});
  blueprint.objects.push_back(std::move(role));
  blueprint.objects.push_back(std::move(binding));
}

void deliver_kubectl(const std::string& image, Json& pod) {
  Json delivery{{"name", "kubectl-delivery"},
                {"image", image},
                {"imagePullPolicy", "IfNotPresent"},
                {"command", {"sh", "-c", R"sh(cp "`command -v kubectl`" /opt/kube/kubectl)sh"}},
                {"resources",
                 {{"limits", {{"cpu", "500m"}, {"memory", "512Mi"}}},
                  {"requests", {{"cpu", "10m"}, {"memory", "32Mi"}}}}}};
  add_volume(pod, "mpi-job-kubectl", {{"emptyDir", Json::object()}});
  add_mount(delivery, "mpi-job-kubectl", "/opt/kube");
  pod["spec"]["initContainers"].push_back(std::move(delivery));
  Json& launcher = main_container_in(pod);
  add_mount(launcher, "mpi-job-kubectl", "/opt/kube");
  put_variable(launcher, "OMPI_MCA_plm_rsh_agent", kKubexec);
  put_variable(launcher, "OMPI_MCA_orte_default_hostfile", kHostfile);
  put_variable(launcher, "PRTE_MCA_plm_ssh_agent", kKubexec);
  put_variable(launcher, "PRTE_MCA_prte_default_hostfile", kHostfile);
  // The workers have no kubectl with which to start each other.
  put_variable(launcher, "OMPI_MCA_plm_rsh_no_tree_spawn", "1");
  put_variable(launcher, "PRTE_MCA_plm_ssh_no_tree_spawn", "1");
  for (const auto& [name, value] :
       {std::pair{"I_MPI_HYDRA_BOOTSTRAP", "rsh"}, {"I_MPI_HYDRA_BOOTSTRAP_EXEC", kKubexec}}) {
    if (!has_variable(launcher, name)) put_variable(launcher, name, value);
  }
}

void equip_launcher(Blueprint& blueprint, Json& pod) {
  const Job& job = blueprint.job();
  const Family family = blueprint.head.family;
  if (family == Family::kMpiExec) {
    allow_exec(blueprint, pod);
    deliver_kubectl(blueprint.settings.kubectl_image, pod);
  } else {
    set_ssh_variables(job, main_container_in(pod));
  }
  if (family == Family::kTrainer || !option_of(job, "mpi", "launcherIsWorker").is_null()) return;
  put_variable(main_container_in(pod), "NVIDIA_VISIBLE_DEVICES", "");
  put_variable(main_container_in(pod), "NVIDIA_DRIVER_CAPABILITIES", "");
}

}  // namespace

void arrange_mpi_access(Blueprint& blueprint, const std::string& ssh_directory) {
  const JobHead& head = blueprint.head;
  const bool by_exec = head.family == Family::kMpiExec;
  const std::string secret = head.name + head.conventions().mpi_keys;
  if (!by_exec) {
    Json& keys = blueprint.objects.emplace_back(head.owned("v1", "Secret", secret));
    keys["type"] = "kubernetes.io/ssh-auth";
  }
  for (size_t index = 0; const Role& role : blueprint.job().roles) {
    Json& pod = blueprint.roles[index++].pod;
    const bool launches = role.name == "launcher";
    if (!launches && role.name != "worker" && role.name != "node") continue;
    if (!by_exec) mount_ssh_keys(secret, ssh_directory, pod);
    if (launches || by_exec) {
      add_volume(pod, "mpi-job-config",
                 {{"configMap", {{"name", mpi_config_name(head)}, {"defaultMode", 0555}}}});
      add_mount(main_container_in(pod), "mpi-job-config", "/etc/mpi");
    }
    if (launches) equip_launcher(blueprint, pod);
    if (head.family == Family::kTrainer) continue;
    Json& main = main_container_in(pod);
    if (!launches && !main.contains("command") && !main.contains("args"))
      main["command"] = by_exec ? Strings{"sleep", "365d"} : Strings{"/usr/sbin/sshd", "-De"};
    if (by_exec) continue;
    put_variable(main, "K_MPI_JOB_ROLE", role.name);
    pod["spec"]["dnsConfig"]["searches"].push_back(
        format("{}.{}.svc.{}", head.name, head.in_namespace,
               blueprint.settings.cluster_domain.empty() ? "cluster.local"
                                                         : blueprint.settings.cluster_domain));
  }
}

Json mpi_config_of(const Blueprint& blueprint, const PodTable& pods) {
  const JobHead& head = blueprint.head;
  if (!blueprint.gang.launches_remotely() || head.family == Family::kVolcano) return nullptr;
  const auto planned = [&](const char* path) {
    const auto file = blueprint.planner->files().find(path);
    return file == blueprint.planner->files().end() ? std::string() : file->second.content;
  };
  Json config = head.owned("v1", "ConfigMap", mpi_config_name(head));
  config["data"]["hostfile"] = planned("mpi/etc/hostfile");
  if (head.family == Family::kTrainer) return config;

  std::set<std::string> present{head.name + "-launcher"};
  for (const auto& [key, pod] : pods.all()) {
    if (pod.phase == PodPhase::kRunning && !pod.is_leaving()) present.insert(pod.name);
  }
  std::string discover = "#!/bin/sh\n";
  for (const std::string& line : split(planned("mpi/etc/discover_hosts.sh"), '\n')) {
    const std::string host = line.substr(line.find(' ') + 1);
    if (present.contains(host.substr(0, host.find_first_of(".:")))) discover += line + "\n";
  }
  config["data"]["discover_hosts.sh"] = std::move(discover);
  if (head.family != Family::kMpiExec) return config;
  // kubectl picks the first container, which is the main one.
  config["data"]["kubexec.sh"] =
      "#!/bin/sh\npod=$1\nshift\nexec /opt/kube/kubectl exec \"$pod\" -- /bin/sh -c \"$*\"\n";
  return config;
}

}  // namespace covey
