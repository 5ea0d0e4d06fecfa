#include "targets/kubernetes/api/cluster.h"

#include <algorithm>

#include "base/base64.h"
#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "base/version.h"
#include "job/spec/diagnostics.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/objects.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

constexpr Duration kClusterConnectPatience = 10s;

}  // namespace

Cluster::Cluster(Kubeconfig config)
    : config_(std::move(config)),
      identity_{config_.certificate, config_.key},
      token_(trim(config_.token)) {
  const auto url =
      parse_url(contains(config_.server, "://") ? config_.server : "https://" + config_.server);
  if (!url) throw Error(format("the kubeconfig's server, {}, is no URL", quote(config_.server)));
  url_ = *url;
}

void Cluster::refresh() {
  if (valid_until_ && now() < *valid_until_) return;
  Instant until = Instant::max();
  if (!config_.token_file.empty()) {
    // The kubelet replaces it well before it runs out.
    token_ = trim(read_file(config_.token_file));
    until = now() + 1min;
  }
  valid_until_ = until;
  if (!config_.plugin.argv.empty() && config_.token.empty() && config_.token_file.empty())
    ask_plugin();
}

void Cluster::ask_plugin() {
  valid_until_.reset();
  const CredentialPlugin& plugin = config_.plugin;
  Json request{{"apiVersion", plugin.api_version},
               {"kind", "ExecCredential"},
               {"spec", {{"interactive", false}}}};
  if (plugin.wants_cluster) {
    request["spec"]["cluster"] = {
        {"server", config_.server},
        {"certificate-authority-data", encode_base64(config_.authorities)}};
  }
  Strings environment = plugin.environment;
  environment.push_back("KUBERNETES_EXEC_INFO=" + dump(request));
  for (std::string& entry : current_environment()) {
    const std::string name = entry.substr(0, entry.find('=') + 1);
    const auto is_same = [&](const std::string& own) { return own.starts_with(name); };
    if (std::ranges::none_of(plugin.environment, is_same)) environment.push_back(std::move(entry));
  }
  const auto fail = [&](const std::string& problem) {
    throw Error(printable(format("the kubeconfig's credential plugin {} failed: {}",
                                 plugin.argv.front(), replace_all(trim(problem), "\n", " "))),
                kExitUnavailable);
  };
  Captured result;
  try {
    result = capture({plugin.argv, environment}, {}, {5min, size_t{1} << 20U});
  } catch (const Error& error) {
    fail(format("{} {}", error.what(), plugin.install_hint));
  }
  if (!result.status.ok())
    fail(format("exit code {}: {}", result.status.shell_code(), result.errors));
  const Json status = value_at(Json::parse(result.output, nullptr, false), {"status"});
  token_ = text_in(status, {"token"});
  if (const std::string key = text_in(status, {"clientKeyData"}); !key.empty()) {
    identity_ = {text_in(status, {"clientCertificateData"}), key};
    tls_.reset();
  } else if (token_.empty()) {
    fail("it printed no ExecCredential with a token or a certificate");
  }
  valid_until_ = parse_api_time(text_in(status, {"expirationTimestamp"})).value_or(Instant::max());
}

bool Cluster::renew_credentials() {
  const std::scoped_lock lock(mutex_);
  valid_until_.reset();
  return !config_.token_file.empty() || !config_.plugin.argv.empty();
}

std::unique_ptr<Connection> Cluster::connect() {
  TlsContext tls;
  {
    const std::scoped_lock lock(mutex_);
    refresh();
    if (!tls_ && url_.uses_tls)
      tls_ = tls_for_peer(config_.authorities, !config_.skips_verification, identity_);
    tls = tls_;
  }
  const std::string proxy = config_.proxy.empty() ? proxy_from_environment(url_) : config_.proxy;
  auto connection = std::make_unique<Connection>(
      proxy.empty() ? connect_tcp(url_.address, kClusterConnectPatience)
                    : connect_through_proxy(proxy, url_.address, kClusterConnectPatience));
  if (tls) {
    connection->connect_tls(
        tls, config_.server_name.empty() ? url_.address.host : config_.server_name,
        now() + kClusterConnectPatience, "check certificate-authority in the kubeconfig");
  }
  return connection;
}

HttpRequest Cluster::addressed(HttpRequest request) {
  auto& headers = request.headers;
  request.target.insert(0, url_.path);
  headers.insert(headers.end(), {{"Host", url_.address.text()},
                                 {"User-Agent", format("covey/{}", version())},
                                 {"Accept", "application/json, */*"}});
  const std::scoped_lock lock(mutex_);
  refresh();
  if (!token_.empty()) {
    headers.emplace_back("Authorization", "Bearer " + token_);
  } else if (!config_.password.empty()) {
    headers.emplace_back("Authorization", "Basic " + encode_base64(config_.password));
  }
  if (!config_.impersonated.empty()) headers.emplace_back("Impersonate-User", config_.impersonated);
  for (const std::string& group : config_.impersonated_groups)
    headers.emplace_back("Impersonate-Group", group);
  return request;
}

}  // namespace covey
