// MPI, for Open MPI and MPICH, in two forms.
//
// With only workers, Covey runs mpirun on stand-ins. Each stand-in hands what mpirun gave it to the
// agent of its rank, which starts the real process. So ranks have their own logs, variables, GPUs
// and exit statuses, as under any other framework.
//
// With a launcher, the user's own mpirun finds the workers in a default hostfile.

#include <algorithm>

#include "base/format.h"
#include "job/frameworks/programs.h"
#include "job/frameworks/registry.h"
#include "job/frameworks/role_set.h"

namespace covey {
namespace {

class MpiPlugin final : public Plugin {
 public:
  bool launches_remotely() const override { return true; }

  void configure(const Field& options, Job& job) override {
    Diagnostics& diagnostics = options.diagnostics();
    Fields fields(options);
    mpirun_ = fields["mpirun"].texts();
    dialect_ = read_dialect(fields);
    uses_hydra_ = fields["implementation"].one_of({"OpenMPI", "Intel", "MPICH"}).value_or(0) > 0;
    launcher_is_worker_ = fields["launcherIsWorker"].boolean().value_or(false);
    kubexec_ = fields["kubexec"].boolean().value_or(false);
    roles_ = RoleSet("mpi", {"launcher", "worker"}, fields, job);
    roles_.require_any(job, {"launcher", "worker"}, diagnostics);
    roles_.require_single(job, "launcher", diagnostics);
    roles_.require_concurrent(job, diagnostics);
    const Role* launcher = roles_.find(job, "launcher");
    const Role* worker = roles_.find(job, "worker");
    if (launcher != nullptr) {
      has_launcher_ = true;
      job.find_role(launcher->name)->launch = Launch::kPerReplica;
      if (worker != nullptr) job.find_role(worker->name)->launch = Launch::kPerReplica;
      roles_.default_completion(job, "worker", Completion::kService);
    } else if (worker != nullptr) {
      configure_workers_alone(job, *job.find_role(worker->name), diagnostics);
    }
  }

  Strings training_roles() const override { return training_roles_; }

  bool runs(const Role& role) const override {
    return has_launcher_ && roles_.part_of(role) == "worker";
  }

  int slots(const Job& job) const override {
    const Role* worker = role_with_slots(job);
    if (worker == nullptr) return 0;
    const bool has_own = launcher_is_worker_ && roles_.find(job, "launcher") != worker;
    return (worker->replicas + (has_launcher_ && has_own ? 1 : 0)) * worker->process_count();
  }

  void add_files(const Gang& gang, Site& site, PlannedFiles& files) const override {
    const Role* worker = role_with_slots(gang.job);
    if (worker == nullptr) return;
    // Open MPI refuses a host that is listed twice, so replicas that share one are merged.
    std::vector<std::pair<std::string, int>> hosts;
    for (int replica = 0; replica < worker->replicas; ++replica) {
      const std::string host = site.facts().one_machine ? "localhost" : site.host(*worker, replica);
      if (hosts.empty() || hosts.back().first != host) hosts.emplace_back(host, 0);
      hosts.back().second += worker->process_count();
      for (int process = 0; hands_over_ && process < worker->process_count(); ++process) {
        files["mpi/doors"].content += format("{} {}\n", replica * worker->process_count() + process,
                                             site.command_socket(*worker, replica));
      }
    }
    if (const Role* launcher = roles_.find(gang.job, "launcher");
        launcher != nullptr && launcher_is_worker_ && launcher != worker) {
      if (!site.facts().one_machine) hosts.emplace(hosts.begin(), site.host(*launcher, 0), 0);
      hosts.front().second += worker->process_count();
    }
    if (has_etc_mpi()) add_etc_mpi(gang.job, *worker, site, files);
    for (const auto& [host, slots] : hosts) {
      files["mpi/hostfile"].content += format("{} slots={}\n", host, slots);
      files["mpi/hostfile.hydra"].content += format("{}:{}\n", host, slots);
    }
  }

  void wire(Wiring& wiring) const override {
    const std::string part = roles_.part_of(wiring.role);
    if (part.empty()) return;
    const Role* worker = role_with_slots(wiring.gang.job);
    // Volcano's plugin names the hosts, and leaves the rest to the command.
    set_mpirun_defaults(wiring, dialect_ == Dialect::kVolcano ? nullptr : worker);
    if (dialect_ == Dialect::kKubeflow && !kubexec_) wiring.set("K_MPI_JOB_ROLE", part);
    if (part == "launcher" && worker != nullptr) wire_operators_launcher(wiring, *worker);
    if (runs(wiring.role) && !wiring.site.facts().one_machine && wiring.site.gpus(wiring.role, 0))
      show_gpus_of_host(wiring, wiring.role, {});
    wiring.plan_world(dialect_);
    if (hands_over_) {
      hand_over(wiring);
    } else if (part == "launcher" && worker != nullptr &&
               !workers_beside(wiring, *worker).empty()) {
      stand_in_for_workers(wiring, *worker);
    } else if (runs(wiring.role) && wiring.role.command.empty()) {
      wiring.mains().front().kind = ProcessKind::kShell;
      wiring.mains().front().command = {};
    }
  }

 private:
  // The workers, or a launcher that works alone.
  const Role* role_with_slots(const Job& job) const {
    const Role* worker = roles_.find(job, "worker");
    return worker == nullptr && launcher_is_worker_ ? roles_.find(job, "launcher") : worker;
  }

  bool has_etc_mpi() const {
    return dialect_ == Dialect::kKubeflow || dialect_ == Dialect::kTrainer;
  }

  Strings names_of_hosts(const Job& job, const Role& worker, const Site& site) const {
    Strings names;
    const Role* launcher = roles_.find(job, "launcher");
    if (launcher != nullptr && launcher_is_worker_ && launcher != &worker)
      names.push_back(site.name(*launcher, 0));
    for (int replica = 0; replica < worker.replicas; ++replica)
      names.push_back(site.name(worker, replica));
    return names;
  }

  // The files that Kubeflow's operators give a launcher, for commands that name them.
  void add_etc_mpi(const Job& job, const Role& worker, const Site& site,
                   PlannedFiles& files) const {
    PlannedFile& discover = files["mpi/etc/discover_hosts.sh"] = {"#!/bin/sh\n", true};
    int slots = worker.process_count();
    Strings names = names_of_hosts(job, worker, site);
    // Open MPI refuses two lines for one machine, whatever names they give it.
    if (site.facts().one_machine && !uses_hydra_ && !names.empty()) {
      slots *= static_cast<int>(names.size());
      names.resize(1);
    }
    for (const std::string& name : names) {
      files["mpi/etc/hostfile"].content +=
          format("{}{}{}\n", name, uses_hydra_ ? ":" : " slots=", slots);
      discover.content +=
          kubexec_ ? format("echo {}:{}\n", name, slots) : format("echo {}\n", name);
    }
    if (kubexec_) files["mpi/etc/kubexec.sh"] = {"#!/bin/sh\nexec \"$COVEY_SSH\" \"$@\"\n", true};
  }

  void wire_operators_launcher(Wiring& wiring, const Role& worker) const {
    if (dialect_ == Dialect::kVolcano) {
      wiring.set("MPI_HOST", join(names_of_hosts(wiring.gang.job, worker, wiring.site), ","));
    }
    if (!has_etc_mpi()) return;
    wiring.mount("mpi/etc", "/etc/mpi");
    wiring.set("I_MPI_HYDRA_HOST_FILE", wiring.site.facts().files + "/mpi/hostfile.hydra");
    if (kubexec_) return;
    wiring.set("OMPI_MCA_orte_set_default_slots", worker.process_count());
    wiring.set("I_MPI_PERHOST", worker.process_count());
  }

  void configure_workers_alone(const Job& job, Role& worker, Diagnostics& diagnostics) {
    training_roles_ = {worker.name};
    // The probe has each one make way for its script.
    if (worker.replicas > 1 && launcher_of(job.command_of(worker)) == "horovodrun")
      worker.launch = Launch::kPerProcess;
    hands_over_ = worker.launch == Launch::kPerProcess;
    if (!hands_over_ && worker.replicas > 1) {
      diagnostics.error(job.where_in(worker, "replicas"),
                        "every replica would run the launcher and start a world of its own",
                        "leave mpirun out of the command, or move it to a role named launcher");
    }
    if (hands_over_ && job.retries.scope == RetryScope::kReplica) {
      diagnostics.error(job.where("retries.scope"), "an MPI rank cannot rejoin its world",
                        "use `scope: job`");
    }
  }

  // Each implementation ignores the others' variables.
  static void set_mpirun_defaults(Wiring& wiring, const Role* worker) {
    const Site::Facts& facts = wiring.site.facts();
    wiring.suggest("OMPI_ALLOW_RUN_AS_ROOT", "1");
    wiring.suggest("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    wiring.suggest("OMPI_MCA_rmaps_base_oversubscribe", "1");
    wiring.suggest("PRTE_MCA_rmaps_default_mapping_policy", "slot:oversubscribe");
    // mpirun would bind every job on the machine to the same cores.
    wiring.suggest("OMPI_MCA_hwloc_base_binding_policy", "none");
    wiring.suggest("PRTE_MCA_hwloc_default_binding_policy", "none");
    if (facts.one_machine) wiring.suggest("OMPI_MCA_mpi_yield_when_idle", "1");
    if (!facts.interface.empty()) {
      wiring.suggest("OMPI_MCA_btl_tcp_if_include", facts.interface);
      wiring.suggest("HYDRA_IFACE", wiring.site.interface(wiring.role, wiring.replica));
    }
    if (worker == nullptr) return;
    const std::string hostfile = facts.files + "/mpi/hostfile";
    wiring.set("COVEY_HOSTFILE", hostfile);
    wiring.set("OMPI_MCA_orte_default_hostfile", hostfile);
    wiring.set("PRTE_MCA_prte_default_hostfile", hostfile);
    wiring.set("HYDRA_HOST_FILE", hostfile + ".hydra");
  }

  void hand_over(Wiring& wiring) const {
    wiring.plan.takes_commands = true;
    for (ProcessPlan& process : wiring.mains()) process.kind = ProcessKind::kHeld;
    count_through_host(wiring);
    if (wiring.replica != 0) return;
    const Site::Facts& facts = wiring.site.facts();
    Strings argv = mpirun_;
    if (argv.empty()) argv = wiring.site.mpi_launcher();
    // Under another MPI's mpirun, each rank would be alone.
    const Command& command = wiring.gang.job.command_of(wiring.role);
    if (argv.empty()) {
      const auto python = python_named_in(command);
      const auto own = python ? wiring.site.tool_for(*python, "mpi4py", "mpirun") : std::nullopt;
      argv = {own.value_or(tool_beside(command, "mpirun"))};
    }
    argv.insert(argv.end(), {"-n", std::to_string(wiring.gang.world_size), facts.executable,
                             "__mpi-rank", facts.files + "/mpi/doors"});
    wiring.add_process("mpirun", ProcessKind::kLauncher, {.argv = argv});
  }

  static std::vector<int> workers_beside(const Wiring& wiring, const Role& worker) {
    std::vector<int> beside;
    for (int replica = 0; replica < worker.replicas; ++replica) {
      if (wiring.site.host(worker, replica) == wiring.plan.host) beside.push_back(replica);
    }
    return beside;
  }

  // MPI's local rank counts through all the replicas of a host, and a script picks its GPU by it.
  static void count_through_host(Wiring& wiring) {
    if (wiring.role.resources.gpus == 0 || !wiring.site.gpus(wiring.role, wiring.replica)) return;
    show_gpus_of_host(wiring, wiring.role, {});
    const std::vector<int> beside = workers_beside(wiring, wiring.role);
    const auto before =
        static_cast<int>(std::ranges::find(beside, wiring.replica) - beside.begin());
    for (ProcessPlan& process : wiring.mains())
      wiring.set(process, "COVEY_LOCAL_RANK", before * wiring.role.process_count() + process.index);
  }

  // mpirun starts all the ranks of a host in one of its replicas.
  static void show_gpus_of_host(Wiring& wiring, const Role& worker, Strings gpus) {
    for (const int replica : workers_beside(wiring, worker)) {
      const Strings own = wiring.site.gpus(worker, replica).value_or(Strings{});
      gpus.insert(gpus.end(), own.begin(), own.end());
    }
    if (!gpus.empty()) wiring.show_gpus(gpus);
  }

  // On its own machine mpirun starts the ranks beside itself, so it needs what the workers were to
  // have.
  static void stand_in_for_workers(Wiring& wiring, const Role& worker) {
    // Open MPI 5 would take a pod's name for another machine, which it cannot reach over loopback.
    if (wiring.site.facts().one_machine &&
        wiring.site.name(worker, 0) != wiring.site.host(worker, 0))
      wiring.suggest("PRTE_MCA_prte_do_not_resolve", "0");
    if (&worker == &wiring.role) return;
    ProcessPlan& launcher = wiring.mains().front();
    for (const EnvVar& variable : worker.env) {
      if (variable.expands || std::ranges::count(wiring.role.env, variable.name, &EnvVar::name) > 0)
        continue;
      std::erase_if(launcher.env, [&](const Setting& old) { return old.name == variable.name; });
      launcher.env.push_back({variable.name, variable.value, "mpi", variable.source, true});
    }
    for (const Volume& volume : worker.setup.volumes) {
      std::vector<Volume>& mounted = wiring.plan.volumes;
      if (std::ranges::count(mounted, volume.mount_path, &Volume::mount_path) == 0)
        mounted.push_back(volume);
    }
    show_gpus_of_host(wiring, worker, wiring.site.gpus(wiring.role, 0).value_or(Strings{}));
  }

  RoleSet roles_;
  Strings mpirun_;
  Strings training_roles_;
  Dialect dialect_ = Dialect::kCovey;
  bool uses_hydra_ = false;
  bool launcher_is_worker_ = false;
  bool kubexec_ = false;  // The files of the MPIJob versions that used `kubectl exec`.
  bool has_launcher_ = false;
  bool hands_over_ = false;
};

}  // namespace

std::unique_ptr<Plugin> make_mpi_plugin() { return std::make_unique<MpiPlugin>(); }

}  // namespace covey
