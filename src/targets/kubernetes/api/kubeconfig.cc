#include "targets/kubernetes/api/kubeconfig.h"

#include <filesystem>
#include <map>

#include "base/base64.h"
#include "base/error.h"
#include "base/format.h"
#include "base/json.h"
#include "job/formats/encoding.h"
#include "job/formats/yaml_reader.h"
#include "job/spec/field.h"
#include "job/spec/limits.h"
#include "system/http/tcp.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr std::string_view kAccountDirectory = "/var/run/secrets/kubernetes.io/serviceaccount";

// A cluster, a user or a context. Its relative paths start at its own file.
struct ConfigEntry {
  Node fields;
  std::string file;

  std::string text(std::string_view key) const {
    const Node* value = fields.find(key);
    return value != nullptr ? value->text : "";
  }

  std::string absolute(const std::string& path) const {
    return path.empty() ? "" : (std::filesystem::path(parent_of(file)) / path).string();
  }

  std::string content(const std::string& key) const {
    if (const std::string data = text(key + "-data"); !data.empty()) {
      const auto bytes = decode_base64(data);
      if (!bytes) throw Error(format("{}: {}-data is not base64", file, key));
      return *bytes;
    }
    return text(key).empty() ? "" : read_file(absolute(text(key)));
  }
};

// Of several files, the first that has a name or a current context decides it.
class MergedConfig {
 public:
  void add(const std::string& file) {
    Diagnostics diagnostics;
    const auto source = decode_source(file, read_file(file, kMaxSpecBytes + 1), diagnostics);
    const auto tolerant = [](const Node&) { return true; };
    const auto documents = source ? parse_yaml(source, diagnostics, tolerant) : std::nullopt;
    if (documents && !documents->empty()) take(Field(documents->front(), "", diagnostics), file);
    for (const Diagnostic& problem : diagnostics.sorted()) {
      // Without the line itself, which may hold a key.
      if (problem.severity == Severity::kError) {
        throw Error(format("{}:{}: this is not a kubeconfig; `kubectl config view` says more", file,
                           problem.place.location.line));
      }
    }
  }

  const ConfigEntry& entry(const std::string& kind, const std::string& name) {
    const auto& known = entries_[kind];
    if (const auto found = known.find(name); found != known.end()) return found->second;
    Strings names;
    for (const auto& [other, ignored] : known) names.push_back(other);
    throw Error(format("the kubeconfig has no {} {}{}", kind, quote(name),
                       names.empty() ? "" : "; " + suggest(name, names)));
  }

  std::string current_context;

 private:
  void take(const Field& root, const std::string& file) {
    if (!root.is_map()) root.expected("a map");
    if (current_context.empty()) current_context = root["current-context"].node().text;
    for (const std::string kind : {"cluster", "user", "context"}) {
      for (const Field& item : root[kind + "s"].items())
        entries_[kind].try_emplace(item["name"].node().text, ConfigEntry{item[kind].node(), file});
    }
  }

  std::map<std::string, std::map<std::string, ConfigEntry>> entries_;
};

CredentialPlugin read_credential_plugin(const Field& exec, const ConfigEntry& user) {
  const std::string command = exec["command"].node().text;
  CredentialPlugin plugin{.argv = exec["args"].texts(),
                          .api_version = exec["apiVersion"].node().text,
                          .install_hint = exec["installHint"].node().text,
                          .wants_cluster = exec["provideClusterInfo"].boolean().value_or(false)};
  plugin.argv.insert(plugin.argv.begin(),
                     contains(command, "/") ? user.absolute(command) : command);
  for (const Field& item : exec["env"].items())
    plugin.environment.push_back(item["name"].node().text + "=" + item["value"].node().text);
  const Field mode = exec["interactiveMode"];
  const auto choice = mode.one_of({"IfAvailable", "Never", "Always"});
  if (!choice && !mode.node().text.empty())
    throw Error(format("{}: interactiveMode has to be Never, IfAvailable or Always", user.file));
  plugin.interaction = static_cast<Interaction>(choice.value_or(0));
  return plugin;
}

void read_user(const ConfigEntry& user, Kubeconfig& config) {
  Diagnostics ignored;
  const Field fields(user.fields, "", ignored);
  config.certificate = user.content("client-certificate");
  config.key = user.content("client-key");
  config.token = user.text("token");
  config.token_file = user.absolute(user.text("tokenFile"));
  if (fields["username"]) config.password = user.text("username") + ":" + user.text("password");
  config.impersonated = user.text("as");
  config.impersonated_groups = fields["as-groups"].texts();
  if (fields["exec"]) config.plugin = read_credential_plugin(fields["exec"], user);
  if (!fields["auth-provider"]) return;
  config.token = fields["auth-provider"]["config"]["id-token"].node().text;
  if (config.token.empty())
    throw Error(
        format("{}: auth-provider is obsolete; use your provider's exec plugin", user.file));
}

Strings config_files(const ClusterChoice& choice) {
  std::string list = choice.kubeconfig;
  if (list.empty()) list = get_env("KUBECONFIG").value_or("");
  if (list.empty()) list = "~/.kube/config";
  Strings files;
  for (std::string& file : split(list, ':')) {
    if (file.starts_with("~/")) file.replace(0, 1, get_env("HOME").value_or(""));
    if (!file.empty() && exists(file)) files.push_back(absolute_path(file));
  }
  if (files.empty() && (!choice.kubeconfig.empty() || !get_env("KUBERNETES_SERVICE_HOST"))) {
    throw Error(
        format("there is no kubeconfig at {}; set KUBECONFIG, or `kubeconfig` in the target",
               quote(list)),
        kExitUnavailable);
  }
  return files;
}

}  // namespace

Kubeconfig in_cluster_config() {
  const std::string directory(kAccountDirectory);
  const HostPort address{
      get_env("KUBERNETES_SERVICE_HOST").value_or("kubernetes.default.svc"),
      static_cast<int>(
          parse_integer(get_env("KUBERNETES_SERVICE_PORT").value_or("")).value_or(443))};
  return {.server = "https://" + address.text(),
          .default_namespace = std::string(trim(read_file(directory + "/namespace"))),
          .authorities = read_file(directory + "/ca.crt"),
          .token_file = directory + "/token"};
}

Kubeconfig read_kubeconfig(const ClusterChoice& choice) {
  const Strings files = config_files(choice);
  if (files.empty()) return in_cluster_config();
  MergedConfig merged;
  for (const std::string& file : files) merged.add(file);
  const std::string name = choice.context.empty() ? merged.current_context : choice.context;
  if (name.empty())
    throw Error("the kubeconfig has no current-context; set one, or `context` in the target");
  const ConfigEntry& context = merged.entry("context", name);
  const ConfigEntry& cluster = merged.entry("cluster", context.text("cluster"));
  Kubeconfig config{
      .choice = {join(files, ":"), name},
      .server = cluster.text("server"),
      .default_namespace = context.text("namespace"),
      .authorities = cluster.content("certificate-authority"),
      .server_name = cluster.text("tls-server-name"),
      .skips_verification = yaml_boolean(cluster.text("insecure-skip-tls-verify")).value_or(false),
      .proxy = cluster.text("proxy-url")};
  if (!context.text("user").empty()) read_user(merged.entry("user", context.text("user")), config);
  Diagnostics ignored;
  for (const Field& item : Field(cluster.fields, "", ignored)["extensions"].items()) {
    if (item["name"].node().text == "client.authentication.k8s.io/exec")
      config.plugin.cluster_settings = dump(node_to_json(item["extension"].node()));
  }
  return config;
}

}  // namespace covey
