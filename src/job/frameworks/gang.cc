#include "job/frameworks/gang.h"

#include <algorithm>

#include "base/format.h"
#include "job/frameworks/programs.h"
#include "job/frameworks/registry.h"
#include "job/spec/pod.h"

namespace covey {
namespace {

const BuiltIn* find_built_in(std::string_view name) {
  const auto plugins = built_in_plugins();
  const auto found = std::ranges::find_if(
      plugins, [&](const BuiltIn& plugin) { return equal_ignoring_case(plugin.name, name); });
  return found == plugins.end() ? nullptr : &*found;
}

const PluginChoice* find_choice(const Job& job, std::string_view name) {
  const auto found = std::ranges::find_if(job.plugins, [&](const PluginChoice& choice) {
    return equal_ignoring_case(choice.name, name);
  });
  return found == job.plugins.end() ? nullptr : &*found;
}

void check_framework(const Job& job, Diagnostics& diagnostics) {
  const BuiltIn* plugin = find_built_in(job.framework);
  if (job.framework == "none" || (plugin != nullptr && plugin->is_framework())) return;
  const Strings names = framework_names();
  std::string_view meant = job.framework;
  for (const auto& [other, ours] : {std::pair{"torch", "pytorch"},
                                    {"lightning", "pytorch"},
                                    {"accelerate", "pytorch"},
                                    {"deepspeed", "pytorch"},
                                    {"tf", "tensorflow"},
                                    {"keras", "tensorflow"},
                                    {"horovod", "mpi"},
                                    {"openmpi", "mpi"},
                                    {"mpich", "mpi"},
                                    {"lightgbm", "xgboost"},
                                    {"paddlepaddle", "paddle"}}) {
    if (meant == other) meant = ours;
  }
  diagnostics.error(job.where("framework"), "unknown framework " + quote(job.framework),
                    suggest(meant, names));
}

bool is_wanted(const Job& job, const BuiltIn& plugin) {
  if (const PluginChoice* choice = find_choice(job, plugin.name)) return choice->enabled;
  if (plugin.name == "env" || plugin.name == "svc" || plugin.name == job.framework) return true;
  return std::ranges::any_of(built_in_plugins(), [&](const BuiltIn& other) {
    return other.needs == plugin.name && is_wanted(job, other);
  });
}

void choose_plugins(Gang& gang, Diagnostics& diagnostics) {
  Job& job = gang.job;
  bool has_framework = false;
  for (const BuiltIn& built_in : built_in_plugins()) {
    if (!is_wanted(job, built_in)) continue;
    const std::string name(built_in.name);
    const PluginChoice* choice = find_choice(job, name);
    const Node options = choice != nullptr ? choice->options : Node();
    std::shared_ptr<Plugin> plugin = built_in.make();
    plugin->configure(Field(options, "plugins." + name, diagnostics), job);
    if (built_in.is_framework() && (!has_framework || name == job.framework)) {
      gang.training_roles = plugin->training_roles();
      gang.gpu_habit = plugin->gpu_habit();
    }
    has_framework = has_framework || built_in.is_framework();
    gang.plugins.push_back({name, std::move(plugin)});
  }
  if (!has_framework) gang.training_roles = job.role_names();
  for (const PluginChoice& choice : job.plugins) {
    if (find_built_in(choice.name) != nullptr || !choice.enabled) continue;
    if (choice.name.empty() || !only_alphanumeric_or(choice.name, "-_.")) {
      diagnostics.error(job.where("plugins." + choice.name), "this cannot name a plugin",
                        "use letters, digits, '-', '_' and '.'");
      continue;
    }
    gang.plugins.push_back({choice.name, nullptr, true});
  }
}

void settle_roles(Gang& gang, Diagnostics& diagnostics) {
  Job& job = gang.job;
  for (Role& role : job.roles) {
    if (!role.completion) role.completion = Completion::kRequired;
    const bool has_entry_point = !job.image_of(role).empty() || !job.ship_workdir;
    const bool reported = diagnostics.has_error_at("command") ||
                          diagnostics.has_error_at(job.where_in(role).field) ||
                          diagnostics.has_error_at(job.where_in(role, "command").field);
    if (gang.lacks_command(role) && !has_entry_point && !reported) {
      diagnostics.error(job.where(job.roles.size() == 1 ? "command" : "roles." + role.name),
                        job.roles.size() == 1 ? "is required" : "has no command",
                        "add `command: python train.py`, at the top level or in a role");
    }
  }
  for (const Role& role : job.roles) {
    for (const Dependency& dependency : role.depends_on) {
      const Role* other = job.find_role(dependency.role);
      if (other != nullptr && other->completion == Completion::kService &&
          dependency.until == Milestone::kSucceeded) {
        diagnostics.error(job.where_in(role, "dependsOn." + other->name),
                          format("{} is a service, which runs until the job ends", other->name),
                          "use `started`");
      }
    }
  }
  const bool can_end = std::ranges::any_of(job.roles, [](const Role& role) {
    const bool has_succeed_rule = std::ranges::count(role.rules, Action::kSucceed, &Rule::then) > 0;
    return role.replicas > 0 && (role.completion == Completion::kRequired ||
                                 (role.completion == Completion::kFinish && has_succeed_rule));
  });
  if (!can_end && !diagnostics.has_error_at("roles")) {
    diagnostics.error(job.where("roles"), "no role is `required`, so the job would end at once",
                      "give the role that does the work `completion: required`");
  }
}

void assign_standings(Gang& gang) {
  gang.standings.resize(gang.job.roles.size());
  for (const Role* role : gang.trainers()) {
    gang.standings[static_cast<size_t>(role - gang.job.roles.data())] =
        Standing{gang.rank_count, gang.world_size, gang.node_count};
    gang.rank_count += role->replicas * launched_per_replica(*role);
    gang.world_size += role->replicas * role->process_count();
    gang.node_count += role->replicas;
  }
}

}  // namespace

const std::optional<Standing>& Gang::standing_of(const Role& role) const {
  return standings.at(static_cast<size_t>(&role - job.roles.data()));
}

std::vector<const Role*> Gang::trainers() const {
  std::vector<const Role*> roles;
  for (const std::string& name : training_roles) roles.push_back(job.find_role(name));
  return roles;
}

int Gang::slots() const {
  int most = world_size;
  for (const NamedPlugin& named : plugins) {
    if (named.plugin) most = std::max(most, named.plugin->slots(job));
  }
  return most;
}

bool Gang::lacks_command(const Role& role) const {
  return role.replicas > 0 && job.command_of(role).empty() &&
         std::ranges::none_of(plugins, [&](const NamedPlugin& named) {
           return named.plugin && named.plugin->runs(role);
         });
}

bool Gang::launches_remotely() const {
  return std::ranges::any_of(plugins, [this](const NamedPlugin& one) {
    return one.name == job.framework && one.plugin && one.plugin->launches_remotely();
  });
}

int launched_per_replica(const Role& role) {
  return role.launch == Launch::kPerReplica ? 1 : role.process_count();
}

void resize(Gang& gang, int replicas) {
  gang.job.find_role(gang.job.elastic_role()->name)->replicas = replicas;
  gang.world_size = gang.rank_count = gang.node_count = 0;
  assign_standings(gang);
}

Gang assemble(Job job, Diagnostics& diagnostics) {
  Gang gang{std::move(job)};
  check_framework(gang.job, diagnostics);
  const bool shared_is_launcher = is_launcher(gang.job.command);
  for (Role& role : gang.job.roles) {
    adopt_pod(gang.job, role, diagnostics);
    if (role.launch) continue;
    const bool launcher = role.command.empty() ? shared_is_launcher : is_launcher(role.command);
    role.launch = launcher ? Launch::kPerReplica : Launch::kPerProcess;
  }
  choose_plugins(gang, diagnostics);
  settle_roles(gang, diagnostics);
  if (!diagnostics.has_errors()) assign_standings(gang);
  return gang;
}

}  // namespace covey
