#include "targets/kubernetes/api/cluster.h"

#include "base/base64.h"
#include "base/format.h"
#include "base/version.h"
#include "job/spec/diagnostics.h"
#include "system/http/proxy.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "targets/kubernetes/api/credential_plugin.h"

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
  renewed_at_ = now();
}

void Cluster::ask_plugin() {
  valid_until_.reset();
  Credential credential = ask_credential_plugin(config_, {token_, identity_});
  token_ = std::move(credential.token);
  if (!credential.identity.key.empty()) {
    identity_ = std::move(credential.identity);
    tls_.reset();
  }
  valid_until_ = credential.expires;
}

bool Cluster::renew_credentials(Instant addressed_at) {
  const std::scoped_lock lock(mutex_);
  // Another thread may have been refused too, and a person is to be asked only once.
  if (renewed_at_ <= addressed_at) valid_until_.reset();
  return !config_.token_file.empty() || !config_.plugin.argv.empty();
}

TlsContext Cluster::tls() {
  const std::scoped_lock lock(mutex_);
  if (!tls_) tls_ = tls_for_peer(config_.authorities, !config_.skips_verification, identity_);
  return tls_;
}

std::unique_ptr<Connection> Cluster::connect() {
  // kubectl, too, holds a proxy to the cluster's authorities.
  const auto meet_proxy = [this](Connection& connection, const std::string& host) {
    connection.connect_tls(tls(), host, now() + kClusterConnectPatience,
                           "add the proxy's authority to certificate-authority in the kubeconfig");
  };
  const std::string proxy = config_.proxy.empty() ? proxy_from_environment(url_) : config_.proxy;
  auto connection =
      proxy.empty()
          ? std::make_unique<Connection>(connect_tcp(url_.address, kClusterConnectPatience))
          : connect_through_proxy(proxy, url_.address, meet_proxy, kClusterConnectPatience);
  if (url_.uses_tls) {
    connection->connect_tls(
        tls(), config_.server_name.empty() ? url_.address.host : config_.server_name,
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
