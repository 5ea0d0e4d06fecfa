#pragma once

#include <span>
#include <string>
#include <vector>

#include "job/frameworks/dialect.h"
#include "job/frameworks/gang.h"
#include "job/frameworks/plan.h"
#include "job/frameworks/site.h"

namespace covey {

// One replica's plan while the plugins work on it.
class Wiring {
 public:
  Wiring(const Gang& of_gang, Site& on_site, const Role& of_role, int replica_index);

  const Gang& gang;
  Site& site;
  const Role& role;
  const int replica;
  ReplicaPlan plan;

  bool trains() const { return gang.standing_of(role).has_value(); }
  // These two are for training roles only.
  int node_rank() const;
  int slot_of(const ProcessPlan& process) const;

  // The processes that run the role's command.
  std::span<ProcessPlan> mains() { return plan.processes; }

  void set(ProcessPlan& process, const std::string& name, std::string value) const;
  void set(ProcessPlan& process, const std::string& name, int value) const;
  // For every process that runs the role's command.
  void set(const std::string& name, const std::string& value);
  void set(const std::string& name, int value);
  // The same, unless the user's own environment has the variable.
  void suggest(const std::string& name, const std::string& value);

  // From here on, what this plugin sets replaces the spec's own variables, unless it is `kCovey`.
  void speak(Dialect dialect) { overrides_spec_ = dialect != Dialect::kCovey; }

  // Makes one of the plugins' files or directories appear at `mount_path`.
  void mount(const std::string& file, const std::string& mount_path);

  void show_gpus(const Strings& gpus);
  void show_gpus(ProcessPlan& process, const Strings& gpus) const;
  // How many the replica sees. 0 where that is not known.
  int gpu_count() const;
  // Of those, the process's own. With fewer than there are processes, they are shared.
  std::vector<int> gpus_of(const ProcessPlan& process) const;

  // Has the agent hold the replica's processes to the job's world.
  WorldPlan& plan_world(Dialect dialect);

  // Starts before the mains, with the first one's variables and no rank.
  ProcessPlan& add_process(const std::string& name, ProcessKind kind, Command command);

  // The name under which what follows is recorded.
  void begin(std::string plugin) {
    plugin_ = std::move(plugin);
    overrides_spec_ = false;
  }
  ReplicaPlan finish();

 private:
  void complete(ProcessPlan& process, std::initializer_list<const Env*> spec_env,
                const Command& entry_arguments);
  std::optional<std::string> pod_fact(std::string_view name) const;

  std::string plugin_;
  bool overrides_spec_ = false;
  std::vector<ProcessPlan> added_;
};

}  // namespace covey
