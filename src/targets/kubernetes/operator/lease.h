#pragma once

// Leader election through a Lease, in the manner of Kubernetes' own controllers.

#include <string>

#include "base/json.h"
#include "targets/kubernetes/api/api.h"

namespace covey {

// For one thread at a time. Requests that fail throw Error.
class LeaderLease {
 public:
  LeaderLease(SharedCluster cluster, const std::string& in_namespace, std::string name,
              Duration duration);

  // Takes or renews it. False while another holds it.
  bool try_to_hold();
  void release();

  std::string holder() const;

 private:
  void read();
  bool write(const std::string& holder_now);

  KubeApi api_;
  std::string collection_;
  std::string name_;
  std::string identity_;
  Duration duration_;
  Json lease_;
  // By our clock, since the holder's may differ.
  Instant last_change_;
};

}  // namespace covey
