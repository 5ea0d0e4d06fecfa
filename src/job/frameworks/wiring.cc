#include "job/frameworks/wiring.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "base/format.h"
#include "job/frameworks/programs.h"
#include "job/spec/expansion.h"
#include "job/spec/params.h"
#include "job/spec/pod_marks.h"

namespace covey {
namespace {

// The mark has been quoted for its place, so a plain path can take that place as it is.
void fill_in_workdir(ProcessPlan& process, const std::string& workdir) {
  const auto fill = [&](std::string& text, const std::string& path) {
    if (contains(text, kWorkdirMark)) text = replace_all(text, kWorkdirMark, path);
  };
  const bool is_plain = workdir.find_first_of("'\"$`\\\n") == std::string::npos;
  fill(process.command.script, is_plain ? workdir : ".");
  for (std::string& word : process.command.argv) fill(word, workdir);
  for (Setting& setting : process.env) fill(setting.value, workdir);
}

}  // namespace

Wiring::Wiring(const Gang& of_gang, Site& on_site, const Role& of_role, int replica_index)
    : gang(of_gang), site(on_site), role(of_role), replica(replica_index) {
  plan.host = site.host(role, replica);
  plan.volumes = gang.job.volumes;
  plan.volumes.insert(plan.volumes.end(), role.setup.volumes.begin(), role.setup.volumes.end());
  const int count = launched_per_replica(role);
  const std::string workdir = gang.job.workdir_of(role);
  for (int index = 0; index < count; ++index) {
    ProcessPlan& process = plan.processes.emplace_back(ProcessPlan{
        std::to_string(index), ProcessKind::kMain, index, {}, gang.job.command_of(role), workdir});
    process.image = gang.job.image_of(role);
    process.working_dir = role.setup.working_dir;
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
  *setting = {name, std::move(value), plugin_, EnvSource::kText, overrides_spec_};
}

void Wiring::set(ProcessPlan& process, const std::string& name, int value) const {
  set(process, name, std::to_string(value));
}

void Wiring::set(const std::string& name, const std::string& value) {
  for (ProcessPlan& process : mains()) set(process, name, value);
}

void Wiring::set(const std::string& name, int value) { set(name, std::to_string(value)); }

void Wiring::suggest(const std::string& name, const std::string& value) {
  const bool overrides = std::exchange(overrides_spec_, false);
  if (!site.inherited(name)) set(name, value);
  overrides_spec_ = overrides;
}

void Wiring::mount(const std::string& file, const std::string& mount_path) {
  if (std::ranges::count(plan.volumes, mount_path, &Volume::mount_path) > 0) return;
  plan.volumes.push_back({mount_path, {site.facts().files + "/" + file}, true});
}

void Wiring::show_gpus(const Strings& gpus) {
  for (ProcessPlan& process : mains()) show_gpus(process, gpus);
}

void Wiring::show_gpus(ProcessPlan& process, const Strings& gpus) const {
  if (site.facts().has_rocm) {
    // The other two count within what the first one leaves.
    Strings places;
    while (places.size() < gpus.size()) places.push_back(std::to_string(places.size()));
    set(process, "ROCR_VISIBLE_DEVICES", join(gpus, ","));
    set(process, "HIP_VISIBLE_DEVICES", join(places, ","));
    set(process, "CUDA_VISIBLE_DEVICES", join(places, ","));
    return;
  }
  set(process, "CUDA_VISIBLE_DEVICES", join(gpus, ","));
  // The indices are NVML's, which CUDA only shares in this order.
  if (!gpus.empty() && !site.inherited("CUDA_VISIBLE_DEVICES"))
    set(process, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}

int Wiring::gpu_count() const {
  const std::optional<Strings> dealt = site.gpus(role, replica);
  return dealt ? static_cast<int>(dealt->size()) : role.resources.gpus;
}

std::vector<int> Wiring::gpus_of(const ProcessPlan& process) const {
  const int all = gpu_count();
  const int each = all / launched_per_replica(role);
  if (all > 0 && each == 0) return {process.index % all};
  std::vector<int> own(static_cast<size_t>(each));
  std::iota(own.begin(), own.end(), process.index * each);
  return own;
}

WorldPlan& Wiring::plan_world(Dialect dialect) {
  const bool is_per_replica = role.launch == Launch::kPerReplica;
  WorldPlan& world = plan.world.emplace(
      WorldPlan{.is_exact = dialect == Dialect::kCovey,
                .is_per_replica = is_per_replica,
                .names_launcher = is_per_replica && is_launcher(gang.job.command_of(role))});
  // A job that states its own WORLD_SIZE is part of a world that Covey does not know.
  const bool is_users =
      world.is_exact && (std::ranges::count(gang.job.env, "WORLD_SIZE", &EnvVar::name) > 0 ||
                         std::ranges::count(role.env, "WORLD_SIZE", &EnvVar::name) > 0);
  if (!trains() || is_users) return world;
  world.size = gang.world_size;
  world.nodes = gang.node_count;
  world.node = node_rank();
  world.processes = role.process_count();
  return world;
}

ProcessPlan& Wiring::add_process(const std::string& name, ProcessKind kind, Command command) {
  const ProcessPlan& first = plan.processes.front();
  added_.push_back(
      {name, kind, 0, {}, std::move(command), first.workdir, {}, first.image, first.working_dir});
  return added_.back();
}

std::optional<std::string> Wiring::pod_fact(std::string_view name) const {
  if (name == kPodAddress) return site.address(role, replica);
  if (name == kNodeName) return site.host(role, replica);
  if (name == kPodId) return format("{}-{}-{}", site.facts().job_id, role.name, replica);
  if (name != kPodName) return std::nullopt;
  const std::string host = gang.job.hostname_of(role, replica);
  return host.empty() ? format("{}-{}-{}", gang.job.name, role.name, replica)
                      : host.substr(0, host.find('.'));
}

// Adds the spec's variables, each replacing what a plugin set, and fills in `$(NAME)`.
void Wiring::complete(ProcessPlan& process, std::initializer_list<const Env*> spec_env,
                      const Command& entry_arguments) {
  std::vector<Setting>& env = process.env;
  std::unordered_map<std::string, size_t> positions;
  const auto index_env = [&] {
    for (size_t i = positions.size(); i < env.size(); ++i) positions[env[i].name] = i;
  };
  const auto expand = [&](const std::string& text) {
    index_env();
    return expand_references(text, [&](std::string_view name) -> std::optional<std::string> {
      const auto found = positions.find(std::string(name));
      if (found == positions.end() || env[found->second].set_by == "spec") {
        if (auto later = site.deferred(name)) return later;
      }
      if (found == positions.end()) return pod_fact(name);
      const Setting& setting = env[found->second];
      return setting.source == EnvSource::kText ? setting.value : site.secret(setting);
    });
  };
  for (const Env* layer : spec_env) {
    for (const EnvVar& variable : *layer) {
      index_env();
      Setting setting{variable.name, variable.expands ? expand(variable.value) : variable.value,
                      "spec", variable.source};
      const auto old = positions.find(variable.name);
      if (old == positions.end()) {
        env.push_back(std::move(setting));
      } else if (!env[old->second].overrides_spec) {
        env[old->second] = std::move(setting);
      }
    }
  }
  if (std::exchange(process.command.expands, false)) {
    for (std::string& word : process.command.argv) word = expand(word);
  }
  for (const std::string& word : entry_arguments.argv)
    process.entry_arguments.push_back(expand(word));
  for (Volume& volume : plan.volumes) volume.sub_path = expand(volume.sub_path);
  std::string code = site.code_directory(role);
  if (code.empty()) code = gang.job.absolute(gang.job.workdir);
  fill_in_workdir(process, code);
}

ReplicaPlan Wiring::finish() {
  const Job& job = gang.job;
  // A file of the downward API holds just a reference, if it differs from replica to replica.
  for (Volume& volume : plan.volumes) {
    for (auto& [path, content] : volume.files) {
      content = fill_in_marks(content, site.facts().job_id, replica);
      if (content.starts_with("$(") && content.ends_with(')'))
        content = pod_fact(content.substr(2, content.size() - 3)).value_or(content);
    }
  }
  std::vector<Setting> shared;
  if (!added_.empty() || !role.setup.companions.empty()) shared = plan.processes.front().env;
  std::erase_if(shared, [](const Setting& setting) { return setting.name == "COVEY_RANK"; });
  for (ProcessPlan& process : plan.processes)
    complete(process, {&job.env, &role.env}, role.setup.entry_arguments);

  std::vector<ProcessPlan> before;
  for (const Companion& companion : role.setup.companions) {
    before.push_back({companion.name,
                      companion.kind,
                      0,
                      {},
                      companion.command,
                      job.workdir_of(role),
                      shared,
                      companion.image,
                      companion.working_dir});
    complete(before.back(), {&companion.env}, companion.entry_arguments);
  }
  for (ProcessPlan& process : added_) {
    process.env = shared;
    complete(process, {&job.env, &role.env}, {});
    before.push_back(std::move(process));
  }
  plan.processes.insert(plan.processes.begin(), before.begin(), before.end());
  return std::move(plan);
}

}  // namespace covey
