#include "targets/kubernetes/api/credential_plugin.h"

#include <unistd.h>

#include <map>
#include <mutex>

#include "base/base64.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "system/os/capture.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

// With no terminal, nobody may be there to answer. Device codes last no longer than this.
constexpr Duration kUnattendedPatience = std::chrono::minutes(15);
constexpr size_t kLargestCredential = size_t{1} << 20U;

Json cluster_for_plugin(const Kubeconfig& config) {
  Json cluster{{"server", config.server}};
  if (!config.server_name.empty()) cluster["tls-server-name"] = config.server_name;
  if (config.skips_verification) cluster["insecure-skip-tls-verify"] = true;
  if (!config.authorities.empty())
    cluster["certificate-authority-data"] = encode_base64(config.authorities);
  if (!config.proxy.empty()) cluster["proxy-url"] = config.proxy;
  const std::string& settings = config.plugin.cluster_settings;
  cluster["config"] = settings.empty() ? Json() : Json::parse(settings);
  return cluster;
}

Strings environment_for_plugin(const Kubeconfig& config, bool is_interactive) {
  Json request{{"kind", "ExecCredential"},
               {"apiVersion", config.plugin.api_version},
               {"spec", {{"interactive", is_interactive}}}};
  if (config.plugin.wants_cluster) request["spec"]["cluster"] = cluster_for_plugin(config);
  Strings own = config.plugin.environment;
  own.push_back("KUBERNETES_EXEC_INFO=" + dump(request));
  Strings environment = current_environment();
  for (std::string& entry : own) {
    const std::string name = entry.substr(0, entry.find('=') + 1);
    std::erase_if(environment, [&](const std::string& old) { return old.starts_with(name); });
    environment.push_back(std::move(entry));
  }
  return environment;
}

// Returns what the plugin printed.
std::string run_plugin(const Kubeconfig& config, bool is_interactive) {
  Program plugin{config.plugin.argv, environment_for_plugin(config, is_interactive)};
  // As for kubectl, a PATH among the plugin's own variables does not choose the program.
  plugin.executable = find_program(plugin.argv.front(), get_env("PATH").value_or("")).value_or("");
  try {
    const Captured said = capture_attended(std::move(plugin), is_interactive ? STDIN_FILENO : -1,
                                           {kUnattendedPatience, kLargestCredential});
    if (said.status.ok()) return said.output;
    throw Error(format("exit code {}{}{}", said.status.shell_code(),
                       said.errors.empty() ? "" : ": ", said.errors));
  } catch (const SpawnError& error) {
    throw Error(format("{}. {}", error.what(), config.plugin.install_hint));
  }
}

bool may_read_terminal(Interaction interaction) {
  const bool has_keyboard = isatty(STDIN_FILENO) == 1;
  if (interaction == Interaction::kAlways && !has_keyboard)
    throw Error("its interactiveMode is Always, and standard input is not a terminal");
  return has_keyboard && interaction != Interaction::kNever;
}

Credential new_credential(const Kubeconfig& config) {
  try {
    const std::string printed = run_plugin(config, may_read_terminal(config.plugin.interaction));
    const Json status = value_at(Json::parse(printed, nullptr, false), {"status"});
    Credential credential{
        text_in(status, {"token"}),
        {text_in(status, {"clientCertificateData"}), text_in(status, {"clientKeyData"})},
        parse_api_time(text_in(status, {"expirationTimestamp"})).value_or(Instant::max())};
    if (credential.identity.certificate.empty() != credential.identity.key.empty())
      throw Error("it printed only one of a certificate and its key");
    if (credential.token.empty() && credential.identity.key.empty())
      throw Error("it printed no ExecCredential with a token or a certificate");
    return credential;
  } catch (const Error& error) {
    throw Error(
        printable(format("the kubeconfig's credential plugin {} failed: {}",
                         config.plugin.argv.front(), replace_all(trim(error.what()), "\n", " "))),
        kExitUnavailable);
  }
}

bool is_same_credential(const Credential& kept, const Credential& other) {
  return kept.token == other.token &&
         (kept.identity.key.empty() || kept.identity.certificate == other.identity.certificate);
}

}  // namespace

Credential ask_credential_plugin(const Kubeconfig& config, const Credential& stale) {
  static std::mutex mutex;
  static std::map<Strings, Credential> answers;
  // With the user and the environment, since a server forks for other users' jobs.
  Strings question = environment_for_plugin(config, false);
  question.insert(question.end(), {std::to_string(geteuid()), config.server});
  question.insert(question.end(), config.plugin.argv.begin(), config.plugin.argv.end());
  {
    const std::scoped_lock lock(mutex);
    const auto kept = answers.find(question);
    if (kept != answers.end() && now() < kept->second.expires &&
        !is_same_credential(kept->second, stale))
      return kept->second;
  }
  const Credential credential = new_credential(config);
  const std::scoped_lock lock(mutex);
  return answers[question] = credential;
}

}  // namespace covey
