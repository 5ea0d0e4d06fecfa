#include "job/formats/covey_reader.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/error.h"
#include "base/format.h"
#include "job/formats/covey_policy.h"
#include "job/formats/covey_workflow.h"
#include "job/metrics/pattern.h"
#include "job/spec/field.h"
#include "job/spec/limits.h"
#include "job/spec/search_space.h"

namespace covey {
namespace {

constexpr int kMostParamsCompared = 100;

// Keys that start with `x-` or `.` are the user's own, for holding anchors.
void drop_anchor_holders(Node& document) {
  std::erase_if(document.entries, [](const Node::Entry& entry) {
    return entry.key.starts_with("x-") || entry.key.starts_with('.');
  });
}

Params read_params(const Field& root, const Params& overrides) {
  Params params;
  Strings names;
  std::unordered_set<std::string> unset;
  const auto declare = [&](const Field& entry, std::string value) {
    if (!is_parameter_name(entry.key())) {
      root.diagnostics().error(entry.key_place(), "this cannot name a parameter",
                               "use letters, digits, '_', '-' and '.'");
    }
    names.push_back(entry.key());
    params.emplace_back(entry.key(), std::move(value));
  };
  for (const Field& entry : root["params"].entries()) {
    declare(entry, entry.text().value_or(""));
    if (!entry) unset.insert(entry.key());
  }
  for (const Field& entry : root["sweep"]["params"].entries()) {
    // read_sweep() reports what is wrong with it.
    Diagnostics unreported;
    const SweepParam swept = read_sweep_param(Field(entry.node(), "", unreported));
    const std::string first =
        swept.values.empty() ? range_value_text(swept, swept.low) : swept.values.front();
    const auto param = std::ranges::find(params, entry.key(), &Params::value_type::first);
    if (param == params.end()) {
      declare(entry, first);
    } else if (unset.erase(entry.key()) > 0) {
      param->second = first;
    }
  }
  for (const auto& [name, value] : overrides) {
    const auto param = std::ranges::find(params, name, &Params::value_type::first);
    if (param == params.end()) {
      root.diagnostics().error({{}, "--set"}, "the job has no parameter " + quote(name),
                               names.empty() ? "declare it under `params`" : suggest(name, names));
      continue;
    }
    param->second = value;
    unset.erase(name);
  }
  for (const Field& entry : root["params"].entries()) {
    if (!unset.contains(entry.key())) continue;
    entry.error("has no value", format("give one here, or with --set {}=VALUE", entry.key()));
  }
  return params;
}

// A parameter may take its value from an earlier step.
void fill_in_known(Node& document, const Params& known, Diagnostics& diagnostics) {
  if (known.empty()) return;
  const auto has_known = [&](const std::string& text) {
    return std::ranges::any_of(params_named_in(text), [&](const std::string& name) {
      return std::ranges::count(known, name, &Params::value_type::first) > 0;
    });
  };
  ParamExpander expander(known, diagnostics);
  if (Node* params = document.find("params")) {
    for (Node::Entry& entry : params->entries) {
      if (has_known(entry.value.text)) expander.expand_text(entry.value, "params." + entry.key);
    }
  }
  for (const Field& entry : Field(document, "", diagnostics)["sweep"]["params"].entries()) {
    for (const Field& value : entry.one_or_more()) {
      if (has_known(value.node().text))
        value.error("a sweep's values cannot come from another step", "put this under `params`");
    }
  }
}

// Fills in parameters throughout, and notes where every field is on the way.
void expand_tree(Node& node, const std::string& path, ParamExpander& expander, SourceMap& where) {
  for (size_t i = 0; i < node.items.size(); ++i) {
    const std::string item_path = format("{}[{}]", path, i);
    expander.expand_text(node.items[i], item_path);
    expand_tree(node.items[i], item_path, expander, where);
  }
  const bool runs_command =
      path.empty() || (path.starts_with("roles.") && std::ranges::count(path, '.') == 1);
  const bool is_shallow = std::ranges::count(path, '.') < 3 && path.size() < 200;
  for (auto& [key, key_location, value] : node.entries) {
    const std::string child = path.empty() ? key : path + "." + key;
    if (is_shallow) where.record(child, {value.is_scalar() ? value.location : key_location, child});
    if (child == "params" || child == "sweep") continue;
    if (runs_command && key == "command") {
      expander.expand_script(value, child);
    } else {
      expander.expand_text(value, child);
    }
    expand_tree(value, child, expander, where);
  }
}

Command read_command(const Field& field) {
  if (!field) return {};
  Command command;
  if (field.is_list()) {
    command.argv = field.texts();
  } else if (const auto script = field.text()) {
    command.script = *script;
  } else {
    return command;
  }
  if (trim(command.argv.empty() ? command.script : command.argv.front()).empty()) {
    field.error("is empty", "name a program to run");
  }
  return command;
}

void read_shell(const Field& field, Job& job) {
  if (!field) return;
  job.shell = field.is_list() ? field.texts() : Strings();
  if (job.shell.size() < 2 || trim(job.shell.front()).empty()) {
    field.error("is the list of words that come before a command's text",
                "write it like [bash, -c] or [sh, -c]");
    job.shell.clear();
  }
  if (!job.command.script.empty()) job.command.shell = job.shell;
  for (Role& role : job.roles) {
    if (!role.command.script.empty()) role.command.shell = job.shell;
  }
}

EnvVar read_secret(const Field& entry) {
  EnvVar variable{.name = entry.key(), .place = entry.key_place()};
  Fields fields(entry);
  for (const EnvSource source : {EnvSource::kFromEnv, EnvSource::kFromFile, EnvSource::kSecret}) {
    const Field field = fields[name_of(source)];
    const auto value = field.text();
    if (!value) continue;
    variable = {entry.key(), *value, source, field.place()};
    if (source == EnvSource::kSecret && split(*value, '/').size() != 2) field.expected("NAME/KEY");
  }
  if (entry.node().entries.size() != 1 || (variable.is_secret() && variable.value.empty())) {
    entry.error("needs exactly one of fromEnv, fromFile and secret, with a value");
  }
  return variable;
}

Env read_env(const Field& field) {
  if (field.is_list()) {
    field.expected("a map", "write `NAME: value` on each line");
    return {};
  }
  Env env;
  for (const Field& entry : field.entries()) {
    if (entry.is_map()) {
      env.push_back(read_secret(entry));
    } else {
      env.push_back({entry.key(), entry ? entry.text().value_or("") : entry.node().text,
                     EnvSource::kText, entry.key_place()});
    }
  }
  return env;
}

std::vector<Dependency> read_dependencies(const Field& field) {
  std::vector<Dependency> dependencies;
  if (field && !field.is_map()) {
    field.expected("a map", "write it like {ROLE: started}, {ROLE: ready} or {ROLE: succeeded}");
    return dependencies;
  }
  for (const Field& entry : field.entries()) {
    if (!entry) entry.expected("started, ready or succeeded");
    dependencies.push_back(
        {lower(entry.key()), entry.choice<Milestone>().value_or(Milestone::kStarted)});
  }
  return dependencies;
}

Role read_role(const Field& field) {
  Role role{.name = lower(field.key())};
  if (field.is_scalar()) {
    field.expected("a map", "write it like {replicas: 2}, or indent its fields below its name");
    return role;
  }
  Fields fields(field);
  fields.redirect({"gpu", "gpus", "cpu", "memory"}, "this goes under `resources`");
  fields.redirect(
      {"framework", "resumable", "retries", "timeout", "gracePeriod", "params", "output"},
      "this goes at the top level, for the whole job");
  if (const Field elastic = fields["elastic"]) {
    Fields bounds(elastic);
    role.elastic = {bounds.required("min").integer(1).value_or(1),
                    bounds.required("max").integer(1, kMaxProcesses).value_or(kMaxProcesses)};
  }
  role.replicas = fields["replicas"].integer(0).value_or(role.elastic ? role.elastic->max : 1);
  role.resources = read_resources(fields["resources"]);
  read_processes(fields["processes"], role);
  role.image = fields["image"].text().value_or("");
  role.command = read_command(fields["command"]);
  role.workdir = fields["workdir"].text().value_or("");
  role.env = read_env(fields["env"]);
  role.completion = fields["completion"].choice<Completion>();
  role.launch = fields["launch"].choice<Launch>();
  role.min_succeeded = fields["minSucceeded"].integer(0);
  role.depends_on = read_dependencies(fields["dependsOn"]);
  role.ready_port = fields["readyPort"].integer(1, UINT16_MAX);
  role.rules = read_rules(fields["rules"]);
  role.hostname = fields["hostname"].text().value_or("");
  if (const Field pod = fields["pod"]; !pod.entries().empty()) role.pod = pod.node();
  return role;
}

void read_roles(const Field& field, Job& job) {
  std::unordered_set<std::string> names;
  for (const Field& entry : field.entries()) {
    Role role = read_role(entry);
    if (!names.insert(role.name).second) {
      entry.error("is given twice: letter case does not tell roles apart");
      continue;
    }
    if (role.name != entry.key()) job.where.record("roles." + role.name, entry.key_place());
    job.roles.push_back(std::move(role));
  }
  if (field.is_map() && job.roles.empty()) field.error("is empty", "add a role, or remove it");
  if (job.roles.empty()) job.roles.push_back({.name = "worker"});
}

std::vector<PluginChoice> read_plugins(const Field& field) {
  std::vector<PluginChoice> plugins;
  for (const Field& entry : field.entries()) {
    PluginChoice& plugin = plugins.emplace_back(PluginChoice{.name = entry.key()});
    if (entry.is_map()) {
      plugin.options = entry.node();
    } else if (const auto enabled = yaml_boolean(entry.node().text)) {
      plugin.enabled = *enabled;
    } else if (entry && !(entry.is_list() && entry.node().items.empty())) {
      entry.expected("a map of options, true or false");
    }
  }
  return plugins;
}

Storage read_storage(Fields& fields) {
  Storage storage{fields["path"].text().value_or(""), fields["claim"].text().value_or("")};
  if (fields.field().is_map() && storage.path.empty() == storage.claim.empty()) {
    fields.field().error("needs exactly one of `path` and `claim`");
  }
  return storage;
}

Storage read_output(const Field& field) {
  if (field.is_scalar()) return {.path = field.text().value_or("")};
  Fields fields(field);
  return read_storage(fields);
}

std::vector<Volume> read_volumes(const Field& field) {
  std::vector<Volume> volumes;
  for (const Field& item : field.items()) {
    Fields fields(item);
    const Field mount_path = fields.required("mountPath");
    volumes.push_back({mount_path.text().value_or("/"), read_storage(fields),
                       fields["readOnly"].boolean().value_or(false)});
    volumes.back().place = item.place();
    if (!volumes.back().mount_path.starts_with('/')) mount_path.expected("an absolute path");
  }
  return volumes;
}

Strings read_metrics(const Field& field) {
  Strings patterns;
  for (const Field& item : field.one_or_more()) {
    const std::optional<std::string> text = item.text();
    if (!text) continue;
    try {
      const MetricPattern trial(*text);
      patterns.push_back(*text);
    } catch (const Error& error) {
      item.error(error.what(), R"(write it like 'step (?P<step>\d+) loss=(?P<loss>\S+)')");
    }
  }
  return patterns;
}

std::optional<Duration> read_deadline(const Field& field) {
  const auto duration = field.duration();
  if (duration == Duration::zero()) field.error("must be above zero", "remove it for no limit");
  return duration;
}

void read_fields(const Field& root, Job& job) {
  Fields fields(root);
  fields.redirect({"replicas", "processes", "resources", "gpu", "gpus", "elastic", "dependsOn"},
                  "this goes in a role, like `roles: {worker: {replicas: 2}}`");
  fields.redirect({"cmd", "args", "run", "script"}, "did you mean 'command'?");
  fields.redirect({"agentImage", "namespace", "context"},
                  "this goes in `target: {type: kubernetes, ...}`");
  fields.redirect({"partition", "account", "timeLimit"},
                  "this goes in `target: {type: slurm, ...}`");
  fields.redirect({"environment"}, "did you mean 'env'?");
  if (const Field version = fields["version"]; version.integer().value_or(1) != 1) {
    version.error("this release of Covey reads version 1 only");
  }
  job.name = fields["name"].text().value_or("");
  job.framework = lower(trim(fields["framework"].text().value_or("none")));
  job.image = fields["image"].text().value_or("");
  job.command = read_command(fields["command"]);
  job.workdir = fields["workdir"].text().value_or("");
  job.env = read_env(fields["env"]);
  fields.accept({"params"});
  read_roles(fields["roles"], job);
  read_shell(fields["shell"], job);
  job.plugins = read_plugins(fields["plugins"]);

  job.resumable = fields["resumable"].boolean();
  job.retries = read_retries(fields["retries"]);
  job.rules = read_rules(fields["rules"]);
  job.success = read_success(fields["success"]);
  job.timeout = read_deadline(fields["timeout"]);
  job.stall_timeout = read_deadline(fields["stallTimeout"]);
  job.start_timeout = read_deadline(fields["startTimeout"]);
  job.grace_period = fields["gracePeriod"].duration().value_or(kDefaultGracePeriod);

  job.output = read_output(fields["output"]);
  job.volumes = read_volumes(fields["volumes"]);
  if (const Field code = fields["code"]) {
    Fields git(code);
    job.code = {git.required("git").text().value_or(""), git["ref"].text().value_or(""),
                git["mountPath"].text().value_or("")};
    if (fields["workdir"] && !git["mountPath"]) {
      code.error("stands in place of `workdir`", "keep one of the two");
    }
  }
  job.target = read_target(fields["target"]);
  job.queue = fields["queue"].text().value_or("");
  job.priority = fields["priority"].integer().value_or(0);
  for (const Field& label : fields["labels"].entries()) {
    job.labels[label.key()] = label.text().value_or("");
  }
  if (const Field sweep = fields["sweep"]) job.sweep = read_sweep(sweep);
  if (const Field schedule = fields["schedule"]) job.schedule = read_schedule(schedule);
  job.after = fields["after"].texts();
  if (job.schedule && !job.after.empty()) {
    fields["after"].error("does not go with `schedule`",
                          "to run several jobs in order each time, make them `steps`");
  }
  fields.redirect({"steps"}, "a pipeline cannot be used here");
  fields.redirect({"stages", "jobs", "tasks", "pipeline"}, "a pipeline's jobs go under `steps`");
  job.preload = fields["preload"].texts();
  job.metrics = read_metrics(fields["metrics"]);

  job.hostname = fields["hostname"].text().value_or("");
  job.ship_workdir = fields["shipWorkdir"].boolean().value_or(true);
  job.is_template = fields["template"].boolean().value_or(false);
  for (const Field& object : fields["objects"].items()) {
    if (!object["kind"]) object.error("is not a Kubernetes object: it has no `kind`");
    job.objects.push_back(object.node());
  }
  if (const Field cluster = fields["cluster"]; !cluster.entries().empty())
    job.cluster = cluster.node();
}

// `$lr` belongs to the shell, where it is most likely empty.
void warn_of_near_params(const Job& job, const Command& command, const Place& place,
                         Diagnostics& diagnostics) {
  const std::string text = join(command.to_argv(), " ");
  if (text.find_first_of("${") == std::string::npos) return;
  std::unordered_set<std::string> variables;
  for (const EnvVar& variable : job.env) variables.insert(variable.name);
  for (const Role& role : job.roles) {
    for (const EnvVar& variable : role.env) variables.insert(variable.name);
  }
  for (const auto& [name, value] : job.params | std::views::take(kMostParamsCompared)) {
    if (variables.contains(name) || contains(" " + text, " " + name + "=")) continue;
    for (const std::string& form :
         {"$" + name, "${" + name + "}", " {{ " + name + " }}", " {{" + name + "}}"}) {
      const size_t found = text.find(form);
      if (found == std::string::npos || is_word_character((text + " ")[found + form.size()]))
        continue;
      diagnostics.warning(place, format("{} is not the parameter", quote(trim(form))),
                          format("write ${{{{ {} }}}}", name));
      break;
    }
  }
}

}  // namespace

TargetChoice read_target(const Field& field) {
  if (!field) return {};
  const Field type = field.is_map() ? field["type"] : field;
  if (!type) type.error("is required", "name one of the targets that `covey run --help` lists");
  TargetChoice target{lower(type.text().value_or("")), field.is_map() ? field.node() : Node(),
                      type.place()};
  target.options.erase("type");
  return target;
}

void read_processes(const Field& field, Role& role) {
  role.process_per_gpu = equal_ignoring_case(field.node().text, "gpu");
  role.processes = role.process_per_gpu ? 1 : field.integer(1).value_or(1);
  if (role.process_per_gpu && role.resources.gpus == 0) {
    field.error("'gpu' means one process per GPU, but the role asks for none",
                "add `resources: {gpu: N}`, or pass --gpus N");
  }
}

Job read_covey(Node document, const Params& overrides, Diagnostics& diagnostics,
               const Params& known) {
  Job job;
  drop_anchor_holders(document);
  job.where.record("", {document.location, ""});
  const bool has_sweep = document.find("sweep") != nullptr;
  if (has_sweep) job.document = std::make_shared<const Node>(document);
  fill_in_known(document, known, diagnostics);
  job.params = read_params(Field(document, "", diagnostics), overrides);
  Params all = known;
  all.insert(all.end(), job.params.begin(), job.params.end());
  ParamExpander expander(all, diagnostics);
  expand_tree(document, "", expander, job.where);
  read_fields(Field(document, "", diagnostics), job);
  if (job.params.empty()) return job;
  warn_of_near_params(job, job.command, job.where("command"), diagnostics);
  for (const Role& role : job.roles)
    warn_of_near_params(job, role.command, job.where_in(role, "command"), diagnostics);
  return job;
}

}  // namespace covey
