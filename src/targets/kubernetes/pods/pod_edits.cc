#include "targets/kubernetes/pods/pod_edits.h"

#include <algorithm>

#include "base/json.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {

Json& main_container_in(Json& pod) { return pod["spec"]["containers"][0]; }

bool has_variable(const Json& container, const std::string& name) {
  return has_entry(value_at(container, {"env"}), "name", name);
}

void put_variable(Json& container, const std::string& name, const std::string& value) {
  container["env"].push_back({{"name", name}, {"value", value}});
}

void add_port(Json& container, const std::string& name, int port) {
  if (has_entry(container["ports"], "name", name)) return;
  container["ports"].push_back({{"name", name}, {"containerPort", port}});
}

void add_volume(Json& pod, const std::string& name, Json source) {
  if (has_entry(pod["spec"]["volumes"], "name", name)) return;
  source["name"] = name;
  pod["spec"]["volumes"].push_back(std::move(source));
}

void add_mount(Json& container, const std::string& volume, const std::string& path,
               const std::string& sub_path) {
  Json& mounts = container["volumeMounts"];
  if (has_entry(mounts, "mountPath", path)) return;
  mounts.push_back({{"name", volume}, {"mountPath", path}});
  if (!sub_path.empty()) mounts.back()["subPath"] = sub_path;
}

void add_mount_everywhere(Json& pod, const std::string& volume, const std::string& path,
                          const std::string& sub_path) {
  for (const char* list : {"initContainers", "containers"}) {
    if (!pod["spec"].contains(list)) continue;
    for (Json& container : pod["spec"][list]) add_mount(container, volume, path, sub_path);
  }
}

}  // namespace covey
