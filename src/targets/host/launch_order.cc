#include "targets/host/launch_order.h"

#include <algorithm>
#include <iterator>

#include "runtime/agent/credentials.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/host/mounts.h"
#include "targets/host/python_path.h"

namespace covey {

void write_planned_files(const PlannedFiles& files, const std::string& directory) {
  for (const auto& [name, file] : files) {
    const std::string path = directory + "/" + name;
    make_directories(parent_of(path));
    write_file(path, file.content, file.executable ? 0755 : 0644);
  }
}

ReplicaFailed start_failure(const Job& job, const ReplicaRun& run, std::string host,
                            std::string problem) {
  return {run,
          {.cause = Cause::kStartFailed,
           .who = {run.attempt, job.roles.at(run.role).name, run.index},
           .host = std::move(host),
           .at = now(),
           .detail = std::move(problem)}};
}

void drop_entry_points(ReplicaPlan& plan) {
  std::erase_if(plan.processes, [](const ProcessPlan& process) {
    return process.command.empty() && process.kind != ProcessKind::kShell;
  });
}

void enter_on_host(View view, LaunchReplica& launch) {
  for (ProcessOrder& order : launch.processes) {
    // Last, so that the spec's own value wins.
    if (!view.hostname.empty()) order.environment.push_back("HOSTNAME=" + view.hostname);
  }
  launch.view = std::move(view);
}

LaunchReplica launch_order(const HostJob& job, const Site& site, const ReplicaRun& run,
                           const ReplicaPlan& plan) {
  const Role& role = job.gang.job.roles.at(run.role);
  LaunchReplica launch{.metric_patterns = job.gang.job.metrics,
                       .python_directory = parent_of(site.facts().files) + "/python",
                       .output = job.output,
                       .stall_timeout = job.gang.job.stall_timeout,
                       .world = plan.world,
                       .ready_port = plan.ready_port,
                       .own_hosts = site.own_hosts(),
                       .grace_period = job.gang.job.grace_period,
                       .preload = job.gang.job.preload,
                       .may_stay = !job.share.has_views,
                       .watches_memory = true};
  for (const auto& [reference, value] : job.share.secrets) launch.secrets.push_back(value);
  for (const Volume& volume : plan.volumes) {
    for (const auto& [name, content] : volume.files) {
      if (volume.secret) launch.secrets.push_back(content);
    }
  }
  const bool is_first = job.gang.training_roles.empty() && run.role == 0 && run.index == 0;
  for (const ProcessPlan& process : plan.processes) {
    ProcessOrder order{{run.attempt, role.name, run.index, process.name, process.rank},
                       process.kind,
                       process.command.to_exec(),
                       start_directory(job, process)};
    for (const Setting& setting : process.env) {
      const bool plain = setting.source == EnvSource::kText;
      order.environment.push_back(setting.name + "=" +
                                  (plain ? setting.value : site.secret(setting)));
      if (!plain && std::ranges::count(launch.secret_variables, setting.name) == 0)
        launch.secret_variables.push_back(setting.name);
    }
    point_into_snapshot(job, order.environment);
    std::ranges::move(credentials_in_variables(order.environment),
                      std::back_inserter(launch.secrets));
    order.handoff = process.handoff;
    order.reads_input = process.rank == 0 || (is_first && process.name == "0");
    launch.processes.push_back(std::move(order));
  }
  std::ranges::sort(launch.secrets);
  launch.secrets.erase(std::ranges::unique(launch.secrets).begin(), launch.secrets.end());
  if (plan.takes_commands) launch.command_socket = site.command_socket(role, run.index);
  return launch;
}

}  // namespace covey
