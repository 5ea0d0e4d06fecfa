#include "job/formats/volcano/plugins.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/json.h"
#include "job/formats/kubernetes/manifest.h"
#include "job/formats/kubernetes/pod_writer.h"
#include "job/spec/commands.h"

namespace covey {
namespace {

// A plugin's argument, and the option of Covey's plugin that means the same.
struct Flag {
  std::string_view plugin;
  std::string_view flag;
  std::string_view option;  // Empty: it only matters on a cluster.
  bool names_role = false;
};
constexpr auto kFlags = std::to_array<Flag>({
    {"svc", "inject-hosts-env", "variables"},
    {"svc", "publish-not-ready-addresses"},
    {"svc", "disable-network-policy"},
    {"ssh", "ssh-key-file-path"},
    {"ssh", "ssh-private-key"},
    {"ssh", "ssh-public-key"},
    {"ssh", "ssh-port"},
    {"tensorflow", "ps", "ps", true},
    {"tensorflow", "worker", "worker", true},
    {"tensorflow", "chief", "chief", true},
    {"tensorflow", "evaluator", "evaluator", true},
    {"tensorflow", "port", "preferredPort"},
    {"pytorch", "master", "master", true},
    {"pytorch", "worker", "worker", true},
    {"pytorch", "port", "preferredPort"},
    {"pytorch", "wait-master-enabled"},
    {"pytorch", "wait-master-timeout"},
    {"pytorch", "wait-master-image"},
    {"mpi", "master", "launcher", true},
    {"mpi", "worker", "worker", true},
    {"mpi", "port"},
    {"ray", "head", "head", true},
    {"ray", "worker", "worker", true},
    {"ray", "headContainer"},
    {"ray", "workerContainer"},
    {"ray", "port", "preferredPort"},
    {"ray", "dashboardPort"},
    {"ray", "clientPort"},
    {"hcclrank", "master"},
    {"hcclrank", "worker"},
});

bool is_framework(std::string_view plugin) {
  return plugin == "tensorflow" || plugin == "pytorch" || plugin == "mpi" || plugin == "ray";
}

struct PluginArgument {
  Field at;
  std::string name;
  std::string value;
};

void read_argument(const std::string& plugin, const PluginArgument& argument, Job& job) {
  const auto& [at, name, value] = argument;
  Strings known;
  for (const Flag& flag : kFlags) {
    if (flag.plugin != plugin) continue;
    known.push_back(format("--{}", flag.flag));
    if (flag.flag != name) continue;
    if (flag.names_role && job.find_role(lower(value)) == nullptr) {
      at.warning("there is no task " + quote(value), suggest(value, job.role_names()));
    } else if (!flag.option.empty()) {
      plugin_options(job, plugin).at(flag.option) = Node::plain(value, at.node().location);
    } else if (name == "ssh-private-key") {
      at.diagnostics().warning(
          {{at.node().location.source}, at.place().field},
          "--ssh-private-key is dropped: Covey needs no keys, and stores no secrets");
    } else {
      Node& kept = job.cluster.at("volcano").at("plugins").at(plugin);
      if (!kept.is_list()) kept = Node::list();
      kept.items.push_back(Node::string(format("--{}={}", name, value)));
    }
    return;
  }
  at.warning(format("the {} plugin has no such argument", plugin), suggest("--" + name, known));
}

// Go's flags: one or two dashes, and the value after `=` or as the next item.
std::vector<PluginArgument> parse_arguments(const Field& list) {
  std::vector<PluginArgument> arguments;
  const std::vector<Field> items =
      list.is_map() && list.node().is_blank() ? std::vector<Field>() : list.one_or_more();
  for (size_t i = 0; i < items.size(); ++i) {
    const Field& at = items[i];
    const std::string text = at.text().value_or("");
    std::string_view rest = trim(text);
    if (rest.empty()) continue;
    take_while(rest, "-");
    const size_t separator = rest.find_first_of("= ");
    std::string value = "true";
    if (separator != std::string_view::npos) {
      value = trim(rest.substr(separator + 1));
    } else if (i + 1 < items.size() && !items[i + 1].node().text.starts_with('-')) {
      value = items[++i].node().text;
    }
    arguments.push_back({at, std::string(rest.substr(0, separator)), value});
  }
  return arguments;
}

// The role that the plugin would take for `flag`, which defaults to its own name.
const Role* role_for(const Job& job, const Flag& flag) {
  const Node& option = option_of(job, flag.plugin, flag.option);
  return job.find_role(option.is_null() ? std::string(flag.flag) : lower(option.text));
}

void enable_framework(const std::string& plugin, const Field& at, bool listed, Job& job) {
  Node& options = plugin_options(job, plugin);
  options.at("variables") = Node::plain("volcano");
  if (plugin == "mpi" && options.find("launcher") == nullptr &&
      job.find_role("master") != nullptr) {
    options.at("launcher") = Node::plain("master");
  }
  const bool has_task = std::ranges::any_of(kFlags, [&](const Flag& flag) {
    const bool suffices = plugin != "pytorch" || flag.flag == "master";
    return flag.plugin == plugin && flag.names_role && suffices && role_for(job, flag) != nullptr;
  });
  if (has_task || !listed) {
    if (job.framework == "none") job.framework = plugin;
    return;
  }
  if (plugin == "pytorch") {
    at.warning("does nothing, because the job has no master task", "name one, like --master=NAME");
  } else {
    at.warning("none of the job's tasks has a name that this plugin knows, so it does nothing",
               "name them in its arguments, like --worker=NAME");
  }
  std::erase_if(job.plugins, [&](const PluginChoice& choice) { return choice.name == plugin; });
}

// The usual MPI job names no framework: it has one task that runs mpirun, and one that runs sshd.
void find_mpi_tasks(bool has_ssh, Job& job) {
  if (job.roles.size() != 2 || (!has_ssh && job.framework != "mpi")) return;
  const bool first_serves = only_runs_sshd(job.roles[0].command);
  const Role& worker = job.roles[first_serves ? 0 : 1];
  const Role& launcher = job.roles[first_serves ? 1 : 0];
  if (!only_runs_sshd(worker.command) || only_runs_sshd(launcher.command) || launcher.replicas != 1)
    return;
  job.framework = "mpi";
  Node& options = plugin_options(job, "mpi");
  options.at("variables") = Node::plain("volcano");
  options.at("launcher") = Node::string(launcher.name);
  options.at("worker") = Node::string(worker.name);
}

}  // namespace

std::string main_container_of(const Field& plugins, const Field& task) {
  if (plugins.node().find("ray") == nullptr) return {};
  std::map<std::string, std::string> values{{"head", "head"},
                                            {"headContainer", "head"},
                                            {"worker", "worker"},
                                            {"workerContainer", "worker"}};
  Diagnostics reported_with_the_plugins;
  for (const PluginArgument& argument :
       parse_arguments(Field(plugins["ray"].node(), "", reported_with_the_plugins))) {
    values[argument.name] = argument.value;
  }
  for (const std::string part : {"head", "worker"}) {
    if (!equal_ignoring_case(values[part], task["name"].node().text)) continue;
    const std::string& wanted = values[part + "Container"];
    const Field containers = task["template"]["spec"]["containers"];
    const bool found = std::ranges::any_of(containers.node().items, [&](const Node& container) {
      return container.find("name") != nullptr && container.find("name")->text == wanted;
    });
    if (!found) {
      containers.warning(format("none is named {}, so Ray runs in the first", quote(wanted)),
                         format("give the ray plugin --{}Container=NAME", part));
    }
    return wanted;
  }
  return {};
}

void read_volcano_plugins(const Field& plugins, const Field& framework, Job& job) {
  const Strings known{"env", "svc", "ssh", "tensorflow", "pytorch", "mpi", "ray", "hcclrank"};
  Strings listed;
  for (const Field& entry : plugins.entries()) {
    const std::string name = lower(entry.key());
    if (std::ranges::count(known, name) == 0) {
      entry.diagnostics().error(entry.key_place(), "Volcano has no such plugin",
                                suggest(name, known));
      continue;
    }
    listed.push_back(name);
    job.where.record("plugins." + name, entry.place());
    for (const PluginArgument& argument : parse_arguments(entry))
      read_argument(name, argument, job);
    if (is_framework(name)) enable_framework(name, entry, true, job);
    if (name == "hcclrank" && job.cluster.at("volcano").at("plugins").at(name).is_null()) {
      job.cluster.at("volcano").at("plugins").at(name) = Node::list();
    }
  }
  const bool has_framework_plugin = std::ranges::any_of(listed, is_framework);
  const std::string implied = lower(framework.text().value_or(""));
  if (!implied.empty() && !has_framework_plugin) {
    job.where.record("framework", framework.place());
    job.framework = implied;
    if (is_framework(implied)) enable_framework(implied, framework, false, job);
  } else if (!implied.empty() && std::ranges::count(listed, implied) == 0) {
    framework.warning(format("has no effect, because the {} plugin is listed",
                             *std::ranges::find_if(listed, is_framework)));
  }
  const auto has = [&](const char* name) { return std::ranges::count(listed, name) > 0; };
  if (!has("env") && implied.empty())
    plugin_options(job, "env").at("taskIndex") = Node::plain("false");
  if (has("svc") || has_framework_plugin || !implied.empty()) {
    plugin_options(job, "svc").at("mountPath") = Node::plain("/etc/volcano");
  } else {
    drop_plugin(job, "svc");
  }
  if (has("ssh")) plugin_options(job, "ssh");
  if (job.framework == "none" || job.framework == "mpi") find_mpi_tasks(has("ssh"), job);
}

void write_volcano_plugins(const Job& job, Json& spec) {
  const Json kept = spec.value("plugins", Json::object());
  Json plugins = Json::object();
  for (const std::string name :
       {"env", "svc", "ssh", "tensorflow", "pytorch", "mpi", "ray", "hcclrank"}) {
    const auto choice = std::ranges::find(job.plugins, name, &PluginChoice::name);
    const bool usual =
        name == "env" || name == "svc" || name == job.framework || kept.contains(name);
    const bool wanted = choice != job.plugins.end() ? choice->enabled : usual;
    if (!wanted || (name == "env" && option_of(job, name, "taskIndex").text == "false")) continue;
    Json arguments = kept.contains(name) && kept[name].is_array() ? kept[name] : Json::array();
    for (const Flag& flag : kFlags) {
      if (flag.plugin != name || flag.option.empty()) continue;
      std::string value = option_of(job, name, flag.option).text;
      if (value.empty() && flag.flag == "port") value = option_of(job, name, "port").text;
      if (value.empty() && flag.names_role && job.find_role(flag.option) != nullptr)
        value = flag.option;
      if (!value.empty() && value != flag.flag)
        arguments.push_back(format("--{}={}", flag.flag, value));
    }
    plugins[name] = std::move(arguments);
  }
  spec.erase("plugins");
  if (!plugins.empty()) spec["plugins"] = std::move(plugins);
}

}  // namespace covey
