#include "job/spec/job.h"

#include <algorithm>
#include <filesystem>

namespace covey {

Place SourceMap::operator()(const std::string& path) const {
  if (const auto exact = places_.find(path); exact != places_.end()) return exact->second;
  for (std::string parent = path; !parent.empty();) {
    const size_t end = parent.find_last_of(".[");
    parent.resize(end == std::string::npos ? 0 : end);
    if (const auto found = places_.find(parent); found != places_.end()) {
      const bool same_names = found->second.field == parent;
      return {found->second.location, same_names ? path : found->second.field};
    }
  }
  return {{}, path};
}

const Role* Job::find_role(std::string_view role) const {
  const auto found = std::ranges::find(roles, role, &Role::name);
  return found == roles.end() ? nullptr : &*found;
}

Role* Job::find_role(std::string_view role) {
  const auto found = std::ranges::find(roles, role, &Role::name);
  return found == roles.end() ? nullptr : &*found;
}

const Role* Job::elastic_role() const {
  for (const PluginChoice& plugin : plugins) {
    if (plugin.options.find("elasticPolicy") != nullptr) return nullptr;
  }
  const auto found =
      std::ranges::find_if(roles, [](const Role& role) { return role.elastic.has_value(); });
  return found == roles.end() ? nullptr : &*found;
}

Strings Job::role_names() const {
  Strings names;
  for (const Role& role : roles) names.push_back(role.name);
  return names;
}

std::string Job::workdir_of(const Role& role) const {
  return absolute(role.workdir.empty() ? workdir : role.workdir);
}

std::string Job::absolute(const std::string& path) const {
  std::string result = (std::filesystem::path(directory) / path).lexically_normal();
  if (result.size() > 1 && result.ends_with('/')) result.pop_back();
  return result;
}

std::string Job::cluster_namespace() const {
  const Node* stated = cluster.find("namespace");
  return stated != nullptr && !stated->text.empty() ? stated->text : "default";
}

std::string Job::hostname_of(const Role& role, int replica) const {
  std::string host = role.hostname.empty() ? hostname : role.hostname;
  host = replace_all(host, "{role}", dns_label(role.name));
  host = replace_all(host, "{replica}", std::to_string(replica));
  host = replace_all(host, "{namespace}", dns_label(cluster_namespace()));
  return replace_all(host, "{job}", dns_label(name));
}

Place Job::where_in(const Role& role, std::string_view field) const {
  std::string path = "roles." + role.name;
  if (!field.empty()) path.append(".").append(field);
  return where(path);
}

}  // namespace covey
