#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "system/http/client.h"
#include "system/http/connection.h"
#include "system/http/url.h"
#include "targets/kubernetes/api/kubeconfig.h"

namespace covey {

// An API server and the credentials for it, which are renewed as they run out. Any thread may use
// it. Failures throw Error or ConnectionError.
class Cluster {
 public:
  explicit Cluster(Kubeconfig config);

  const Kubeconfig& config() const { return config_; }

  // With the client's certificate as `addressed` last renewed it.
  std::unique_ptr<Connection> connect();

  // With the server's path, the credentials and the headers that every request has.
  HttpRequest addressed(HttpRequest request);
  // After a 401 for a request that was addressed at that time. False if they cannot change.
  bool renew_credentials(Instant addressed_at);

 private:
  void refresh();
  void ask_plugin();
  TlsContext tls();

  Kubeconfig config_;
  Url url_;
  std::mutex mutex_;
  std::optional<Instant> valid_until_;
  Instant renewed_at_;
  TlsIdentity identity_;
  TlsContext tls_;
  std::string token_;
};

using SharedCluster = std::shared_ptr<Cluster>;

}  // namespace covey
