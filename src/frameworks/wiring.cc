#include "frameworks/wiring.h"

#include <algorithm>
#include <unordered_map>

namespace covey {
namespace {

// The job's variables and then the role's, each replacing what a plugin set.
void add_spec_env(const Job& job, const Role& role, std::vector<Setting>& env) {
  if (job.env.empty() && role.env.empty()) return;
  std::unordered_map<std::string, size_t> positions;
  for (size_t i = 0; i < env.size(); ++i) positions[env[i].name] = i;
  for (const Env* layer : {&job.env, &role.env}) {
    for (const EnvVar& variable : *layer) {
      const auto [position, is_new] = positions.emplace(variable.name, env.size());
      if (is_new) env.emplace_back();
      Setting& setting = env[position->second];
      if (!setting.overrides_spec)
        setting = {variable.name, variable.value, "spec", variable.source};
    }
  }
}

}  // namespace

Wiring::Wiring(const Gang& of_gang, Site& on_site, const Role& of_role, int replica_index)
    : gang(of_gang), site(on_site), role(of_role), replica(replica_index) {
  plan.host = site.host(role, replica);
  const int count = launched_per_replica(role);
  const std::string workdir = gang.job.workdir_of(role);
  for (int index = 0; index < count; ++index) {
    ProcessPlan& process = plan.processes.emplace_back(ProcessPlan{
        std::to_string(index), ProcessKind::kMain, index, {}, gang.job.command_of(role), workdir});
    if (const auto& standing = gang.standing_of(role)) {
      process.rank = standing->first_rank + replica * count + index;
    }
  }
}

int Wiring::node_rank() const {
  return gang.standing_of(role).value_or(Standing{}).first_node + replica;
}

int Wiring::slot_of(const ProcessPlan& process) const {
  return gang.standing_of(role).value_or(Standing{}).first_slot + replica * role.process_count() +
         process.index;
}

void Wiring::set(ProcessPlan& process, const std::string& name, std::string value) const {
  auto setting = std::ranges::find(process.env, name, &Setting::name);
  if (setting == process.env.end()) setting = process.env.emplace(setting);
  *setting = {name, std::move(value), plugin_};
}

void Wiring::set(ProcessPlan& process, const std::string& name, int value) const {
  set(process, name, std::to_string(value));
}

void Wiring::set(const std::string& name, const std::string& value) {
  for (ProcessPlan& process : mains()) set(process, name, value);
}

void Wiring::set(const std::string& name, int value) { set(name, std::to_string(value)); }

void Wiring::suggest(const std::string& name, const std::string& value) {
  if (!site.inherited(name)) set(name, value);
}

void Wiring::show_gpus(const Strings& gpus) {
  set("CUDA_VISIBLE_DEVICES", join(gpus, ","));
  // The indices are NVML's, which CUDA only shares in this order.
  if (!gpus.empty() && !site.inherited("CUDA_VISIBLE_DEVICES"))
    set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}

void Wiring::add_process(const std::string& name, ProcessKind kind, Command command) {
  added_.push_back({name, kind, 0, {}, std::move(command), plan.processes.front().workdir});
}

ReplicaPlan Wiring::finish() {
  for (ProcessPlan& process : added_) {
    process.env = plan.processes.front().env;
    std::erase_if(process.env, [](const Setting& setting) { return setting.name == "COVEY_RANK"; });
  }
  plan.processes.insert(plan.processes.begin(), added_.begin(), added_.end());
  for (ProcessPlan& process : plan.processes) add_spec_env(gang.job, role, process.env);
  return std::move(plan);
}

}  // namespace covey
