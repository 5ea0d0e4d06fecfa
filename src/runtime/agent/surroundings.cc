// What an AgentReplica finds around its processes: their secrets, their variables, and what they
// use.

#include <algorithm>

#include "base/json.h"
#include "base/utf8.h"
#include "runtime/agent/credentials.h"
#include "runtime/agent/replica.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr size_t kLongestShownValue = 8192;

std::string masked_and_cut(std::string_view text, const Strings& secrets) {
  const std::string masked = mask_secrets(text, secrets);
  const std::string_view start = first_characters(masked, kLongestShownValue);
  return start.size() < masked.size() ? std::string(start) + "..." : masked;
}

// A volume's `items` may lie in folders. The kubelet's own, such as `..data`, hold the same files.
void add_secret_files(const std::string& path, Strings& values, int depth = 0) {
  constexpr int kDeepest = 8;
  if (!is_directory(path)) values.push_back(try_read_file(path).value_or(""));
  for (const std::string& name : depth < kDeepest ? list_directory(path) : Strings()) {
    if (!name.starts_with("..")) add_secret_files(path + "/" + name, values, depth + 1);
  }
}

}  // namespace

void AgentReplica::learn_secrets(const LaunchReplica& launch) {
  const Strings inherited = current_environment();
  Strings values = credentials_in_variables(inherited);
  values.insert(values.end(), launch.secrets.begin(), launch.secrets.end());
  for (const std::string& entry : inherited) {
    if (entry.starts_with(kSecretCopyPrefix)) values.push_back(entry.substr(entry.find('=') + 1));
  }
  for (const std::string& name : launch.secret_variables)
    values.push_back(get_env(name).value_or(""));
  for (const std::string& path : launch.secret_files) add_secret_files(path, values);
  secrets_ = forms_of_secrets(values);
}

void AgentReplica::list_secret_variables(Strings& environment) const {
  std::erase_if(environment,
                [](const auto& entry) { return entry.starts_with(kSecretNamesEntry); });
  Strings names;
  for (const std::string& entry : environment) {
    const size_t equals = entry.find('=');
    if (std::ranges::count(secrets_, trim(std::string_view(entry).substr(equals + 1))) > 0)
      names.push_back(entry.substr(0, equals));
  }
  if (!names.empty()) environment.push_back(std::string(kSecretNamesEntry) + join(names, " "));
}

// gRPC, under JAX and TensorFlow, would ask a proxy even for this machine.
void AgentReplica::bypass_proxies(Strings& environment) const {
  std::map<std::string, std::string> settings;
  for (const std::string& entry : environment) {
    const std::string name = entry.substr(0, entry.find('='));
    if (lower(name).ends_with("_proxy")) settings[name] = entry.substr(name.size() + 1);
  }
  if (settings.empty()) return;
  for (const std::string name : {"no_proxy", "NO_PROXY", "no_grpc_proxy"}) {
    if (!settings.contains(name) && name == "no_grpc_proxy") continue;
    // A program that finds one of the first two does not read the other.
    const std::string other = name == "no_proxy" ? "NO_PROXY" : "no_proxy";
    const auto stated = settings.find(settings.contains(name) ? name : other);
    Strings hosts = split(stated == settings.end() ? "" : stated->second, ',');
    if (hosts == Strings{"*"}) continue;
    std::erase(hosts, "");
    hosts.insert(hosts.end(), {"localhost", "127.0.0.1"});
    hosts.insert(hosts.end(), order_.own_hosts.begin(), order_.own_hosts.end());
    std::erase_if(environment, [&](const auto& entry) { return entry.starts_with(name + "="); });
    environment.push_back(name + "=" + join(hosts, ","));
  }
}

// Not what they inherit, among which there can be secrets that nobody has declared.
void AgentReplica::report_environment() {
  constexpr size_t kBatchBytes = size_t{32} << 10U;
  std::string lines;
  for (const Child& child : children_) {
    const ProcessOrder& order = child.order();
    Json variables = Json::object();
    const auto add = [&](const std::string& name, std::string_view value) {
      if (variables.contains(name)) return;
      const bool is_secret = std::ranges::count(order_.secret_variables, name) > 0;
      append(variables, name, is_secret ? std::string(kMask) : masked_and_cut(value, secrets_));
    };
    for (const std::string& entry : order.environment) {
      const size_t equals = entry.find('=');
      add(entry.substr(0, equals), std::string_view(entry).substr(equals + 1));
    }
    for (const std::string& name : order_.pod_variables) add(name, get_env(name).value_or(""));
    lines += dump({{"process", order.id.process},
                   {"rank", order.id.rank},
                   {"workdir", mask_secrets(order.workdir, secrets_)},
                   {"env", std::move(variables)}}) +
             "\n";
    if (lines.size() < kBatchBytes && &child != &children_.back()) continue;
    const ProcessId id{order.id.attempt, order.id.role, order.id.replica, kEnvironmentStream};
    supervisor_.send(Output{id}, std::exchange(lines, {}));
  }
}

void AgentReplica::report_python(std::string_view lines) {
  constexpr size_t kMostPythons = 8;
  if (pythons_reported_.size() == kMostPythons ||
      !pythons_reported_.insert(std::hash<std::string_view>()(lines)).second)
    return;
  const Strings names = split(trim(lines), '\n');
  // The first of a name on the path is the one that is imported.
  std::map<std::string, std::string> versions;
  for (const std::string& name : names) {
    const Strings parts = split(name.substr(0, name.rfind('.')), '-');
    if (name.ends_with("-info") && parts.size() > 1)
      versions.try_emplace(replace_all(lower(parts[0]), "_", "-"), parts[1]);
  }
  Json packages = Json::object();
  for (const auto& [name, version] : versions) append(packages, name, version);
  const ProcessId& id = children_.front().order().id;
  supervisor_.send(
      Output{{id.attempt, id.role, id.replica, kEnvironmentStream}},
      dump({{"python", names.empty() ? "" : names.front()}, {"packages", packages}}) + "\n");
}

void AgentReplica::start_metering() {
  constexpr std::string_view kVisible = "CUDA_VISIBLE_DEVICES=";
  const Child& last = children_.back();
  const ProcessId& id = last.order().id;
  UsageMeter::Subject subject{{id.attempt, id.role, id.replica}, last.program().environment};
  subject.spared = [this] { return spared(); };
  const auto note_gpus = [&](const Strings& environment) {
    const auto entry = std::ranges::find_if(
        environment, [&](const std::string& text) { return text.starts_with(kVisible); });
    if (entry == environment.end()) return;
    if (!subject.gpus) subject.gpus.emplace();
    std::ranges::move(split(entry->substr(kVisible.size()), ','),
                      std::back_inserter(*subject.gpus));
  };
  for (const Child& child : children_) note_gpus(child.order().environment);
  if (!subject.gpus) note_gpus(subject.environment);
  meter_.emplace(loop_, supervisor_, std::move(subject));
}

}  // namespace covey
