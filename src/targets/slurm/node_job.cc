#include "targets/slurm/node_job.h"

#include <algorithm>

#include "base/json.h"
#include "job/formats/covey_reader.h"
#include "job/formats/covey_writer.h"
#include "system/os/system.h"
#include "targets/host/checkout.h"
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

std::string public_part_of(const NodeOrder& order) {
  return dump({{"id", order.id},
               {"spec", Json::parse(stored_form_of(order.job))},
               {"directory", order.job.directory},
               {"jobDirectory", order.dir.path},
               {"output", order.output},
               {"volumes", order.options.volumes},
               {"workdir", order.options.workdir},
               {"entryPoint", order.options.entry_point}});
}

std::string secret_part_of(const NodeOrder& order, const SlurmNodeJob& job) {
  Job spec = order.job;
  // The code has been fetched by now.
  drop_git_credentials(spec);
  Json part{{"spec", write_covey(spec)}, {"files", Json::object()}, {"values", Json::array()}};
  for (const auto& [reference, value] : job.host.share.secrets) {
    if (reference.first == EnvSource::kFromFile) part["files"][reference.second] = value;
    part["values"].push_back(value);
  }
  return dump(part);
}

NodeOrder read_node_order(const Json& public_part, const Json& secret_part) {
  const bool has_secrets = secret_part.is_object();
  Diagnostics found;
  NodeOrder order{
      read_covey(node_from_json((has_secrets ? secret_part : public_part).at("spec")), {}, found),
      public_part.at("id"),
      {public_part.at("jobDirectory")},
      public_part.at("output"),
      {.workdir = public_part.at("workdir")}};
  throw_if_errors(found);
  order.job.directory = public_part.at("directory");
  public_part.at("volumes").get_to(order.options.volumes);
  public_part.at("entryPoint").get_to(order.options.entry_point);
  if (has_secrets) secret_part.at("files").get_to(order.options.allotment.emplace().secret_files);
  return order;
}

}  // namespace covey
