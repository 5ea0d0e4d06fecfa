#include "targets/host/container.h"

#include <algorithm>

#include "base/format.h"
#include "system/os/process.h"
#include "system/os/system.h"
#include "targets/host/container_run.h"

namespace covey {
namespace {

void add_mount(const Mount& mount, Strings& argv) {
  // Unlike --volume, this form copes with a colon in a path. It is a line of CSV.
  const auto field = [](const std::string& text) {
    return "\"" + replace_all(text, "\"", "\"\"") + "\"";
  };
  argv.push_back(format("--mount=type=bind,{},{}{}", field("source=" + mount.source),
                        field("target=" + mount.target), mount.read_only ? ",readonly" : ""));
}

// A value that may be or hold a secret goes through the engine's environment, where `ps` does not
// show it.
void add_environment(const LaunchReplica& launch, const std::string& engine, ProcessOrder& order,
                     Strings& argv) {
  for (std::string& entry : std::exchange(order.environment, {})) {
    const std::string name = entry.substr(0, entry.find('='));
    const std::string value = entry.substr(name.size() + 1);
    if (name == "CUDA_VISIBLE_DEVICES" && !value.empty()) {
      // The container sees only its own GPUs, numbered from 0.
      if (engine.ends_with("docker")) argv.push_back(format("--gpus=\"device={}\"", value));
      for (const std::string& gpu : engine.ends_with("docker") ? Strings() : split(value, ',')) {
        argv.push_back("--device=nvidia.com/gpu=" + gpu);
      }
    } else if (std::ranges::any_of(launch.secrets, [&](const std::string& secret) {
                 return !secret.empty() && contains(value, secret);
               })) {
      argv.push_back("--env=" + name);
      order.environment.push_back(std::move(entry));
    } else {
      argv.push_back("--env=" + entry);
    }
  }
}

void add_command(const ProcessPlan& process, Strings& argv) {
  Strings words = process.command.to_exec();
  if (words.empty()) {
    words = process.entry_arguments;
  } else {
    argv.push_back("--entrypoint=" + words.front());
    words.erase(words.begin());
  }
  argv.insert(argv.end(), {"--", process.image});
  argv.insert(argv.end(), words.begin(), words.end());
}

}  // namespace

std::optional<std::string> find_container_engine() {
  const std::string path = get_env("PATH").value_or("");
  if (const auto chosen = get_env("COVEY_CONTAINER_ENGINE")) return find_program(*chosen, path);
  const auto podman = find_program("podman", path);
  return podman ? podman : find_program("docker", path);
}

void run_in_containers(const HostJob& job, const Site& site, const ReplicaPlan& plan,
                       const View& view, LaunchReplica& launch) {
  const std::string engine = job.options.engine.value();
  const Job& spec = job.gang.job;
  launch.command_socket.clear();
  // That of the agent or the supervisor, which stays valid when Covey is upgraded.
  const std::string covey = "/proc/self/exe";
  launch.cleanup = {covey, kEndContainersCommand, engine};
  for (size_t i = 0; i < plan.processes.size(); ++i) {
    const ProcessPlan& process = plan.processes[i];
    ProcessOrder& order = launch.processes.at(i);
    if (process.kind == ProcessKind::kShell) continue;
    const ProcessId& id = order.id;
    const std::string name =
        format("covey-{}-{}-{}-{}-{}", job.id, id.attempt, id.role, id.replica, id.process);
    const std::string kept =
        format("{}/containers/{}-{}.{}", job.output, id.role, id.replica, id.process);
    launch.cleanup.insert(launch.cleanup.end(), {name, kept});
    // With --init, the program is not process 1, which would be deaf to SIGTERM.
    Strings argv{covey,    kRunContainerCommand, engine,      name, kept,
                 "--init", "--network=host",     "--ipc=host"};
    if (!view.hostname.empty()) argv.push_back("--hostname=" + view.hostname.substr(0, 63));
    std::vector<Mount> mounts = view.mounts;
    mounts.push_back({site.facts().files, site.facts().files, true});
    mounts.push_back({job.output, job.output});
    std::string directory = process.working_dir;
    if (spec.ship_workdir || !job.options.workdir.empty()) {
      if (directory.empty()) directory = process.workdir;
      mounts.push_back({process.workdir, directory});
    }
    for (auto mount = mounts.begin(); mount != mounts.end(); ++mount) {
      if (std::ranges::find(mounts.begin(), mount, mount->target, &Mount::target) == mount)
        add_mount(*mount, argv);
    }
    if (!directory.empty()) argv.push_back("--workdir=" + directory);
    add_environment(launch, engine, order, argv);
    add_command(process, argv);
    order.argv = std::move(argv);
    order.workdir = process.workdir;
    order.reads_input = false;
  }
}

}  // namespace covey
