#pragma once

// Getting at a pod through the API server. Failures throw Error.

#include <memory>
#include <mutex>

#include "runtime/link/wire.h"
#include "targets/kubernetes/api/exec.h"
#include "targets/kubernetes/pods/agent_pod.h"

namespace covey {

// The image cannot take or run the agent, and trying again will not change that.
class UnsuitableImage : public Error {
 public:
  using Error::Error;
};

// To a container that waits for it.
void upload_program(KubeApi& api, const ContainerAddress& where, std::string_view program);

// The pod's own gate, for one who cannot reach the pods' network. The way to the pod is under the
// cluster's own TLS, and the pod's agent proves the key, so the caller needs none.
Dial dial_through_api(SharedCluster cluster, ContainerAddress where, int port);

// What to add to the reason for which a container that waits for its agent has failed.
std::string advice_on_missing_shell(std::string_view detail);

// "amd64", as nodes are labelled.
std::string own_node_architecture();

// Lets one thread end another's transfer. A lost node closes no connection, so the transfer would
// wait for many minutes. Copies share their state.
class Hangup {
 public:
  // What the result dials can be hung up for as long as the result lives.
  Dial over(Dial dial) const;
  void hang_up() const;

 private:
  struct Line {
    std::mutex mutex;
    std::weak_ptr<Fd> socket;
  };
  std::shared_ptr<Line> line_ = std::make_shared<Line>();
};

}  // namespace covey
