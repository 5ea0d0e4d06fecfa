#include "job/formats/covey_writer.h"

#include "base/json.h"
#include "job/formats/covey_policy.h"
#include "job/formats/covey_workflow.h"
#include "job/formats/pipeline.h"
#include "job/spec/params.h"

namespace covey {
namespace {

void put(Json& object, const char* key, Json value) {
  const bool blank =
      value.is_string() ? value.get_ref<const std::string&>().empty() : value.empty();
  if (!blank) append(object, key, std::move(value));
}

Json write_duration(std::optional<Duration> duration) {
  return duration ? Json(format_duration(*duration)) : Json();
}

template <typename Enum>
Json write_choice(std::optional<Enum> value) {
  return value ? Json(name_of(*value)) : Json();
}

Json write_command(const Command& command) {
  return command.script.empty() ? Json(command.argv) : Json(command.script);
}

Json write_env(const Env& env) {
  Json json;
  for (const EnvVar& variable : env) {
    append(json, variable.name,
           variable.is_secret() ? Json{{std::string(name_of(variable.source)), variable.value}}
                                : Json(variable.value));
  }
  return json;
}

Json write_storage(const Storage& storage) {
  Json json;
  put(json, "path", storage.path);
  put(json, "claim", storage.claim);
  return json;
}

Json write_volumes(const std::vector<Volume>& volumes) {
  Json list;
  for (const Volume& volume : volumes) {
    Json json{{"mountPath", volume.mount_path}};
    json.update(write_storage(volume.storage));
    if (volume.read_only) json["readOnly"] = true;
    list.push_back(std::move(json));
  }
  return list;
}

Json write_role(const Role& role) {
  Json json{{"replicas", role.replicas}};
  if (role.process_per_gpu && role.resources.gpus > 0) {
    json["processes"] = "gpu";
  } else if (role.process_count() != 1) {
    json["processes"] = role.processes;
  }
  if (role.elastic) json["elastic"] = {{"min", role.elastic->min}, {"max", role.elastic->max}};
  put(json, "resources", resources_to_json(role.resources));
  put(json, "image", role.image);
  put(json, "workdir", role.workdir);
  put(json, "command", write_command(role.command));
  put(json, "env", write_env(role.env));
  put(json, "launch", write_choice(role.launch));
  put(json, "completion", write_choice(role.completion));
  put(json, "minSucceeded", role.min_succeeded);
  for (const Dependency& dependency : role.depends_on) {
    json["dependsOn"][dependency.role] = name_of(dependency.until);
  }
  put(json, "readyPort", role.ready_port);
  put(json, "rules", write_rules(role.rules));
  put(json, "hostname", role.hostname);
  put(json, "pod", node_to_json(role.pod));
  return json;
}

Json write_plugins(const std::vector<PluginChoice>& plugins) {
  Json json;
  for (const PluginChoice& plugin : plugins) {
    const bool tuned = plugin.enabled && !plugin.options.entries.empty();
    append(json, plugin.name, tuned ? node_to_json(plugin.options) : Json(plugin.enabled));
  }
  return json;
}

Json write_target(const TargetChoice& target) {
  if (target.type.empty()) return nullptr;
  Json json{{"type", target.type}};
  if (target.options.is_map()) json.update(node_to_json(target.options));
  return json;
}

void escape_strings(Json& json) {
  if (json.is_string()) {
    json = escape_params(json.get_ref<const std::string&>());
  } else if (json.is_structured()) {
    for (Json& item : json) escape_strings(item);
  }
}

}  // namespace

Json write_covey(const Job& job) {
  if (!job.steps.empty()) return node_to_json(pipeline_document(job));
  Json json{{"name", job.name}};
  if (job.framework != "none") json["framework"] = job.framework;
  put(json, "image", job.image);
  if (job.is_template) json["template"] = true;
  put(json, "workdir", job.workdir);
  if (!job.ship_workdir) json["shipWorkdir"] = false;
  if (job.code) {
    json["code"] = {{"git", job.code->url}};
    put(json["code"], "ref", job.code->ref);
    put(json["code"], "mountPath", job.code->mount_path);
  }
  put(json, "command", write_command(job.command));
  put(json, "shell", job.shell);
  put(json, "env", write_env(job.env));
  put(json, "hostname", job.hostname);
  put(json, "plugins", write_plugins(job.plugins));
  if (job.resumable) json["resumable"] = *job.resumable;
  put(json, "retries", write_retries(job.retries));
  put(json, "rules", write_rules(job.rules));
  put(json, "success", write_success(job.success));
  put(json, "timeout", write_duration(job.timeout));
  put(json, "stallTimeout", write_duration(job.stall_timeout));
  put(json, "startTimeout", write_duration(job.start_timeout));
  if (job.grace_period != kDefaultGracePeriod) {
    json["gracePeriod"] = format_duration(job.grace_period);
  }
  put(json, "output", write_storage(job.output));
  put(json, "volumes", write_volumes(job.volumes));
  put(json, "target", write_target(job.target));
  put(json, "queue", job.queue);
  if (job.priority != 0) json["priority"] = job.priority;
  for (const auto& [key, value] : job.labels) append(json["labels"], key, value);
  put(json, "after", job.after);
  if (job.schedule) json["schedule"] = write_schedule(*job.schedule);
  put(json, "preload", job.preload);
  put(json, "metrics", job.metrics);
  for (const Role& role : job.roles) append(json["roles"], role.name, write_role(role));
  put(json, "cluster", node_to_json(job.cluster));
  for (const Node& object : job.objects) json["objects"].push_back(node_to_json(object));
  escape_strings(json);

  // Parameters are not looked for in these two, so they need no escaping.
  if (job.sweep) json["sweep"] = write_sweep(*job.sweep);
  for (const auto& [name, value] : job.params) append(json["params"], name, value);
  return json;
}

}  // namespace covey
