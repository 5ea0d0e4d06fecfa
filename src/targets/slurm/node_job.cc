#include "targets/slurm/node_job.h"

#include <algorithm>

#include "system/os/system.h"
#include "targets/host/host_job.h"
#include "targets/host/mounts.h"
#include "targets/slurm/shield.h"

namespace covey {
namespace {

void check_containers(const SlurmNodeJob& job, Diagnostics& diagnostics) {
  const Job& spec = job.host.gang.job;
  if (job.host.gang.launches_remotely()) {
    diagnostics.error(place_of_option(spec, "container"), "MPI does not run in images on Slurm",
                      "set `container: none`, and load an MPI in `setup`");
  }
  for (const Role& role : spec.roles) {
    if (role.replicas == 0) continue;
    if (spec.image_of(role).empty())
      diagnostics.error(spec.where_in(role), "has no image, and other roles have one");
    if (job.options.container != ImageRunner::kPyxis) continue;
    for (const auto* volumes : {&spec.volumes, &role.setup.volumes}) {
      for (const Volume& volume : *volumes) {
        if (volume.mount_path != "/dev/shm" && !directory_for(volume, spec, job.host.options))
          diagnostics.error(volume.place, "Pyxis mounts only directories", "use Apptainer");
      }
    }
  }
}

}  // namespace

SlurmNodeJob settle_node_job(const NodeOrder& order, bool surveys, Diagnostics& diagnostics) {
  Diagnostics reported_before;
  SlurmNodeJob job;
  job.options = read_slurm_options(order.job, reported_before);
  const bool has_images = std::ranges::any_of(
      order.job.roles, [&](const Role& role) { return !order.job.image_of(role).empty(); });
  if (!has_images) job.options.container = ImageRunner::kNone;
  RunOptions options = order.options;
  options.queued = true;
  options.on_nodes =
      job.options.container == ImageRunner::kNone ? OnNodes::kBare : OnNodes::kImages;
  if (surveys) {
    job.host =
        survey_host_job(order.job, order.id, order.dir, options, Severity::kError, diagnostics);
  } else {
    job.host = check_host_job(order.job, order.id, order.dir, options, diagnostics);
  }
  job.host.output = order.output;
  job.executable = job.options.executable.empty() ? own_executable() : job.options.executable;
  job.interface = job.options.interface;
  job.warns_with_sigusr1 = job.options.warning_signal == SIGUSR1;
  job.contains_processes = job.options.container == ImageRunner::kApptainer;
  job.mpi_launcher = [mpi = job.options.mpi,
                      program = job.executable](const std::string& rank_file) {
    return shielded_with_tasks(
        program, {"srun", "--mpi=" + mpi, "--overlap", "--overcommit", "--mem=0", "--gres=none",
                  "--distribution=arbitrary", "--nodelist=" + rank_file});
  };
  if (job.contains_processes) job.host.share.has_views = true;
  if (job.options.container != ImageRunner::kNone) check_containers(job, diagnostics);
  return job;
}

}  // namespace covey
