#include "targets/kubernetes/api/pod_secrets.h"

#include <algorithm>
#include <map>

#include "base/base64.h"
#include "base/json.h"
#include "runtime/agent/credentials.h"
#include "targets/kubernetes/api/api.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

std::vector<const Json*> all_containers_of(const Json& pod) {
  std::vector<const Json*> containers;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : value_at(pod, {"spec", list})) containers.push_back(&container);
  }
  return containers;
}

bool has_job_key(const Json& container) {
  return has_entry(value_at(container, {"env"}), "name", kJobKeyVariable);
}

// Adds `use` if `reference` names a Secret.
void add_secret_use(const Json& reference, SecretUse use, std::vector<SecretUse>& uses) {
  use.secret = text_in(reference, {reference.contains("secretName") ? "secretName" : "name"});
  if (use.secret.empty()) return;
  use.is_optional = value_at(reference, {"optional"}) == true;
  if (reference.contains("key")) use.keys.push_back(text_in(reference, {"key"}));
  for (const Json& item : value_at(reference, {"items"}))
    use.keys.push_back(text_in(item, {"key"}));
  uses.push_back(std::move(use));
}

void add_mounted_secrets(const Json& pod, const Json& mount, const std::string& container,
                         std::vector<SecretUse>& uses) {
  const SecretUse use{.container = container, .mount_path = text_in(mount, {"mountPath"})};
  for (const Json& volume : value_at(pod, {"spec", "volumes"})) {
    if (text_in(volume, {"name"}) != text_in(mount, {"name"})) continue;
    add_secret_use(value_at(volume, {"secret"}), use, uses);
    for (const Json& source : value_at(volume, {"projected", "sources"}))
      add_secret_use(value_at(source, {"secret"}), use, uses);
  }
}

Strings plain_variables_of(const Json& container) {
  Strings entries;
  for (const Json& entry : value_at(container, {"env"}))
    entries.push_back(text_in(entry, {"name"}) + "=" + text_in(entry, {"value"}));
  return entries;
}

bool has_copied_log(const Json& pod) {
  return std::ranges::any_of(all_containers_of(pod), [](const Json* container) {
    return !has_job_key(*container) && text_in(*container, {"name"}) != "covey-agent";
  });
}

// The variables that a ConfigMap gives: `variable` from one key, or else each key with a prefix.
struct ConfigMapUse {
  std::string map;
  std::string key;
  std::string variable;
};

std::vector<ConfigMapUse> config_map_uses_of(const Json& pod) {
  std::vector<ConfigMapUse> uses;
  for (const Json* container : all_containers_of(pod)) {
    for (const Json& entry : value_at(*container, {"env"})) {
      const Json& reference = value_at(entry, {"valueFrom", "configMapKeyRef"});
      uses.push_back(
          {text_in(reference, {"name"}), text_in(reference, {"key"}), text_in(entry, {"name"})});
    }
    for (const Json& source : value_at(*container, {"envFrom"}))
      uses.push_back({text_in(source, {"configMapRef", "name"}), "", text_in(source, {"prefix"})});
  }
  std::erase_if(uses, [](const ConfigMapUse& use) { return use.map.empty(); });
  return uses;
}

// One that may not be read is passed over, since a ConfigMap is not meant for secrets.
Strings variables_from_config_maps(KubeApi& api, const Json& pod) {
  const std::string collection =
      collection_path("v1", "configmaps", text_in(pod, {"metadata", "namespace"}));
  std::map<std::string, Json> maps;
  Strings entries;
  for (const ConfigMapUse& use : config_map_uses_of(pod)) {
    const auto [map, is_new] = maps.try_emplace(use.map);
    try {
      if (is_new) map->second = api.get(collection + "/" + use.map);
    } catch (const KubeError& error) {
      if (error.status() != 403 && error.status() != 404) throw;
    }
    for (const auto& [key, value] : value_at(map->second, {"data"}).items()) {
      if (value.is_string() && (use.key.empty() || use.key == key))
        entries.push_back(use.variable + (use.key.empty() ? key : "") + "=" +
                          value.get<std::string>());
    }
  }
  return entries;
}

}  // namespace

std::vector<SecretUse> secret_uses_of(const Json& pod) {
  std::vector<SecretUse> uses;
  for (const Json* container : all_containers_of(pod)) {
    const std::string name = text_in(*container, {"name"});
    for (const Json& entry : value_at(*container, {"env"})) {
      const std::string variable = text_in(entry, {"name"});
      if (variable == kJobKeyVariable) continue;
      add_secret_use(value_at(entry, {"valueFrom", "secretKeyRef"}),
                     {.container = name, .variable = variable}, uses);
    }
    for (const Json& source : value_at(*container, {"envFrom"}))
      add_secret_use(value_at(source, {"secretRef"}), {.container = name}, uses);
    for (const Json& mount : value_at(*container, {"volumeMounts"}))
      add_mounted_secrets(pod, mount, name, uses);
  }
  return uses;
}

Strings secrets_behind_logs(const Json& pod) {
  Strings names;
  if (!has_copied_log(pod)) return names;
  for (SecretUse& use : secret_uses_of(pod)) names.push_back(std::move(use.secret));
  return names;
}

Strings config_maps_behind_logs(const Json& pod) {
  Strings names;
  if (!has_copied_log(pod)) return names;
  for (ConfigMapUse& use : config_map_uses_of(pod)) names.push_back(std::move(use.map));
  return names;
}

Strings secrets_for_log(KubeApi& api, const Json& pod, const std::string& container) {
  Strings values;
  for (const Json* other : all_containers_of(pod)) {
    if (text_in(*other, {"name"}) == container && has_job_key(*other)) return {};
    std::ranges::move(credentials_in_variables(plain_variables_of(*other)),
                      std::back_inserter(values));
  }
  std::ranges::move(credentials_in_variables(variables_from_config_maps(api, pod)),
                    std::back_inserter(values));
  const std::string collection =
      collection_path("v1", "secrets", text_in(pod, {"metadata", "namespace"}));
  std::map<std::string, Json> secrets;
  for (const SecretUse& use : secret_uses_of(pod)) {
    try {
      if (!secrets.contains(use.secret))
        secrets.emplace(use.secret, api.get(collection + "/" + use.secret));
    } catch (const KubeError& error) {
      const bool is_absent = error.status() == 404;
      const bool is_own = use.container == container && !(is_absent && use.is_optional);
      if (is_own || (!is_absent && error.status() != 403)) throw;
      continue;
    }
    for (const auto& [key, value] : value_at(secrets.at(use.secret), {"data"}).items()) {
      if (value.is_string() && (use.keys.empty() || std::ranges::count(use.keys, key) > 0))
        values.push_back(decode_base64(value.get<std::string>()).value_or(""));
    }
  }
  return values;
}

}  // namespace covey
