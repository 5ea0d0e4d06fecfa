#include "job/formats/kubernetes/pod_writer.h"

#include "base/json.h"
#include "job/spec/expansion.h"
#include "job/spec/field.h"

namespace covey {
namespace {

Json& as_object(Json& json) {
  if (!json.is_object()) json = Json::object();
  return json;
}

Json& as_array(Json& json) {
  if (!json.is_array()) json = Json::array();
  return json;
}

// Other secrets exist only on the submitter's machine, and their values never go into a manifest.
void write_env(const Env& env, Json& list) {
  for (const EnvVar& variable : env) {
    Json entry{{"name", variable.name}};
    if (variable.source == EnvSource::kText) {
      entry["value"] = escape_references(variable.value);
    } else if (const Strings parts = split(variable.value, '/');
               variable.source == EnvSource::kSecret) {
      entry["valueFrom"]["secretKeyRef"] = {{"name", parts.front()}, {"key", parts.back()}};
    } else {
      continue;
    }
    list.push_back(std::move(entry));
  }
}

void write_resources(const Role& role, Json& container) {
  Diagnostics ignored;
  const Node existing = node_from_json(container.value("resources", Json()));
  if (read_container_resources(Field(existing, "", ignored)) == role.resources) return;
  Json limits = resources_to_json(role.resources);
  if (limits.erase("gpu") > 0) limits["nvidia.com/gpu"] = role.resources.gpus;
  if (!limits.empty()) container["resources"] = {{"limits", std::move(limits)}};
}

void write_volumes(const Job& job, Json& spec, Json& container) {
  for (int index = 0; const Volume& volume : job.volumes) {
    const std::string name = "volume-" + std::to_string(index++);
    Json mount{{"name", name}, {"mountPath", volume.mount_path}};
    if (volume.read_only) mount["readOnly"] = true;
    as_array(container["volumeMounts"]).push_back(std::move(mount));
    Json source{{"name", name}};
    if (volume.storage.claim.empty()) {
      source["hostPath"]["path"] = job.absolute(volume.storage.path);
    } else {
      source["persistentVolumeClaim"]["claimName"] = volume.storage.claim;
    }
    as_array(spec["volumes"]).push_back(std::move(source));
  }
}

}  // namespace

Json write_heading(const Job& job, std::string_view api_version, std::string_view kind) {
  Json metadata;
  if (job.cluster.find("generateName") != nullptr) {
    metadata["generateName"] = dns_label(job.name) + "-";
  } else {
    metadata["name"] = dns_label(job.name);
  }
  if (job.cluster.find("namespace") != nullptr) metadata["namespace"] = job.cluster_namespace();
  for (const auto& [key, value] : job.labels) append(metadata["labels"], key, value);
  if (Json annotations = kept_for(job, "annotations"); !annotations.empty()) {
    metadata["annotations"] = std::move(annotations);
  }
  return {{"apiVersion", api_version}, {"kind", kind}, {"metadata", std::move(metadata)}};
}

Json write_pod(const Job& job, const Role& role, const std::string& container, bool rename) {
  Json pod = node_to_json(role.pod);
  Json spec = as_object(as_object(pod)["spec"]);
  Json containers = as_array(spec["containers"]);
  if (containers.empty()) containers.push_back(Json::object());
  Json rest = as_object(containers[0]);

  Json main{{"name", rename || !rest.contains("name") ? Json(container) : rest["name"]}};
  rest.erase("name");
  if (!job.image_of(role).empty()) main["image"] = job.image_of(role);
  if (const Command& command = job.command_of(role); !command.empty()) {
    for (const std::string& word : command.to_argv())
      main["command"].push_back(command.expands ? word : escape_references(word));
    rest.erase("command");
    rest.erase("args");
  }
  Json env = Json::array();
  write_env(job.env, env);
  write_env(role.env, env);
  for (Json& entry : as_array(rest["env"])) env.push_back(std::move(entry));
  rest.erase("env");
  if (!env.empty()) main["env"] = std::move(env);
  main.insert(rest.begin(), rest.end());
  write_resources(role, main);
  write_volumes(job, spec, main);

  containers[0] = std::move(main);
  spec["containers"] = std::move(containers);
  if (job.grace_period != kDefaultGracePeriod) {
    spec["terminationGracePeriodSeconds"] =
        std::chrono::ceil<std::chrono::seconds>(job.grace_period).count();
  }
  pod["spec"] = std::move(spec);
  return pod;
}

Json kept_for(const Job& job, std::string_view section) {
  const Node* kept = job.cluster.find(section);
  return kept != nullptr && kept->is_map() ? node_to_json(*kept) : Json::object();
}

const Node& option_of(const Job& job, std::string_view plugin, std::string_view option) {
  static const Node absent;
  for (const PluginChoice& choice : job.plugins) {
    const Node* value = choice.name == plugin ? choice.options.find(option) : nullptr;
    if (value != nullptr) return *value;
  }
  return absent;
}

}  // namespace covey
