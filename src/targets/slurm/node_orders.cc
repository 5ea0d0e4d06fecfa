#include "targets/slurm/node_orders.h"

#include <set>
#include "base/format.h"
#include "system/os/file.h"
#include "targets/host/mounts.h"

namespace covey {
namespace {

// JAX, Lightning and others take these for the truth about their world.
void describe_rank(const Gang& gang, const NodeSite& site, const Role& role, int replica,
                   const ProcessPlan& process, Strings& environment) {
  // A launcher's own children would believe that Slurm had started them.
  if (!process.rank || gang.rank_count != gang.world_size) return;
  const auto set = [&](std::initializer_list<const char*> names, const auto& value) {
    for (const char* name : names) environment.push_back(format("SLURM_{}={}", name, value));
  };
  set({"PROCID"}, *process.rank);
  set({"LOCALID"}, process.index);
  set({"NODEID"}, gang.standing_of(role).value().first_node + replica);
  set({"NTASKS", "NPROCS", "STEP_NUM_TASKS"}, gang.rank_count);
  set({"NNODES", "JOB_NUM_NODES", "STEP_NUM_NODES"}, gang.node_count);
  set({"NTASKS_PER_NODE"}, role.process_count());
  set({"CPUS_PER_TASK"}, site.cpus_per_process(role));
  set({"STEP_NODELIST"}, join(site.training_nodes(), ","));
  Strings counts;
  for (const Role* trainer : gang.trainers()) {
    if (trainer->replicas > 0)
      counts.push_back(format("{}(x{})", trainer->process_count(), trainer->replicas));
  }
  set({"TASKS_PER_NODE", "STEP_TASKS_PER_NODE"}, replace_all(join(counts, ","), "(x1)", ""));
}

// An mpirun that finds itself in a Slurm job would take the whole of it, and ignore its hostfile.
void keep_mpirun_from_slurm(const NodeSite& site, Strings& environment) {
  for (const std::string entry :
       {"OMPI_MCA_ras=^slurm", "OMPI_MCA_plm=^slurm", "PRTE_MCA_ras=^slurm", "PRTE_MCA_plm=^slurm",
        "HYDRA_RMK=user", "HYDRA_LAUNCHER=ssh", "I_MPI_HYDRA_BOOTSTRAP=ssh"}) {
    if (!site.inherited(entry.substr(0, entry.find('=')))) environment.push_back(entry);
  }
}

// A file or a directory, or else a registry's image.
std::string image_for_runner(const Job& job, const std::string& image, const char* scheme) {
  if (contains(image, "://")) return image;
  return exists(job.absolute(image)) ? job.absolute(image) : scheme + image;
}

// Variables go through the environment, where `ps` does not show them.
void run_in_apptainer(const NodeJob& job, const Role& role, const ProcessPlan& process,
                      std::vector<Mount> mounts, ProcessOrder& order) {
  Strings argv{"apptainer", "--quiet", "exec", "--no-eval"};
  if (role.resources.gpus > 0) argv.emplace_back("--nv");
  const Job& spec = job.host.gang.job;
  std::string directory = process.working_dir;
  if (spec.ship_workdir || !job.host.options.workdir.empty()) {
    if (directory.empty()) directory = process.workdir;
    mounts.push_back({process.workdir, directory});
  }
  const auto cell = [](const std::string& text) {
    return "\"" + replace_all(text, "\"", "\"\"") + "\"";
  };
  for (std::set<std::string> targets; const Mount& mount : mounts) {
    if (!targets.insert(mount.target).second) continue;
    argv.push_back(format("--mount=type=bind,{},{}{}", cell("source=" + mount.source),
                          cell("destination=" + mount.target), mount.read_only ? ",ro" : ""));
  }
  if (!directory.empty()) argv.push_back("--pwd=" + directory);
  argv.push_back(image_for_runner(spec, process.image, "docker://"));
  const Strings words = process.command.to_exec();
  argv.insert(argv.end(), words.begin(), words.end());
  order.argv = std::move(argv);
  order.workdir = process.workdir;
  // Without the prefix, a variable of the image's own would win.
  for (std::string& entry : order.environment) entry.insert(0, "APPTAINERENV_");
}

// The container is the keeper's, so it has the mounts of every role on the node.
void add_pyxis_options(const NodeJob& job, const NodeLayout& layout, size_t node,
                       const std::string& files, Strings& argv) {
  const Job& spec = job.host.gang.job;
  std::set<std::string> mounts;
  const auto mount = [&](const std::string& source, const std::string& target, bool read_only) {
    mounts.insert(source + ":" + target + (read_only ? ":ro" : ""));
  };
  std::string image;
  for (size_t index = 0; const Role& role : spec.roles) {
    if (std::ranges::count(layout.places[index++], node, &NodePlace::node) == 0) continue;
    image = spec.image_of(role);
    for (const std::string& path : {files, job.host.output, spec.workdir_of(role)})
      mount(path, path, false);
    for (const auto* volumes : {&spec.volumes, &role.setup.volumes}) {
      for (const Volume& volume : *volumes) {
        if (const auto source = directory_for(volume, spec, job.host.options))
          mount(*source, volume.mount_path, volume.read_only);
      }
    }
  }
  if (image.empty()) return;
  argv.push_back("--container-image=" + image_for_runner(spec, image, ""));
  argv.push_back("--container-mounts=" + join(mounts, ","));
}

}  // namespace

Strings step_options(const NodeJob& job, const SlurmOptions& options, const NodeLayout& layout,
                     size_t node, bool is_heterogeneous, const std::string& files) {
  const NodeShare& share = layout.nodes[node];
  Strings argv{"--job-name=" + job.host.gang.job.name,
               "--whole",
               "--cpu-bind=none",
               "--mem=0",
               "--overlap",
               "--mpi=none",
               "--export=ALL",
               "--chdir=/"};
  if (is_heterogeneous) argv.push_back(format("--het-group={}", share.component));
  if (options.container == ImageRunner::kPyxis) add_pyxis_options(job, layout, node, files, argv);
  return argv;
}

Strings step_command(const NodeLayout& layout, const std::vector<size_t>& nodes,
                     const Strings& options, const Strings& words) {
  Strings names;
  for (const size_t node : nodes) names.push_back(layout.nodes[node].name);
  // Slurm 22.05 may refuse a number for each node where the job's nodes have unequal numbers. But
  // of a total for several nodes, it gives all but the last node one GPU.
  const int gpus = layout.nodes[nodes.front()].gpus;
  const std::string gres =
      gpus == 0 ? "--gres=none" : format("--gpus{}={}", nodes.size() > 1 ? "-per-node" : "", gpus);
  Strings argv{"srun",
               format("--nodes={}", nodes.size()),
               format("--ntasks={}", nodes.size()),
               "--nodelist=" + join(names, ","),
               gres,
               "--no-kill",
               "--kill-on-bad-exit=0",
               "--wait=0"};
  argv.insert(argv.end(), options.begin(), options.end());
  argv.insert(argv.end(), words.begin(), words.end());
  return argv;
}

void fit_to_slurm(const NodeJob& job, const NodeSite& site, const ReplicaRun& run,
                  const ReplicaPlan& plan, std::vector<Mount> mounts, LaunchReplica& launch) {
  const Gang& gang = job.host.gang;
  const Role& role = gang.job.roles.at(run.role);
  if (job.contains_processes) launch.python_directory.clear();
  for (const std::string& path : {site.facts().files, job.host.output, job.executable})
    mounts.push_back({path, path});
  for (size_t index = 0; const ProcessPlan& process : plan.processes) {
    ProcessOrder& order = launch.processes[index++];
    // The keeper's step would have it that the job has one node.
    for (const char* name : {"SLURM_JOB_NODELIST=", "SLURM_NODELIST="})
      order.environment.push_back(name + site.node_list());
    describe_rank(gang, site, role, run.index, process, order.environment);
    if (plan.takes_commands) keep_mpirun_from_slurm(site, order.environment);
    const bool is_own = process.kind != ProcessKind::kLauncher && !process.command.empty();
    if (job.contains_processes && is_own && !process.image.empty())
      run_in_apptainer(job, role, process, mounts, order);
  }
}

}  // namespace covey
