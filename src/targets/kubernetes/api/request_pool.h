#pragma once

#include <functional>
#include <memory>

#include "system/os/mailbox.h"
#include "targets/kubernetes/api/api.h"

namespace covey {

// Makes requests for an event loop, on a few threads that each keep a connection.
class RequestPool {
 public:
  using Work = std::function<void(KubeApi& api)>;
  struct Result {
    std::string problem;  // The text of the Error that the work threw. Empty if it threw none.
    int status = 0;       // Of a KubeError.
  };
  using Done = std::function<void(const Result& result)>;

  RequestPool(SharedCluster cluster, Mailbox::Sender post, int most_threads);
  RequestPool(const RequestPool&) = delete;
  RequestPool& operator=(const RequestPool&) = delete;
  // Work that has not begun is dropped, and no `done` is called any more.
  ~RequestPool();

  // `work` may outlive the caller, so it has to own what it uses. `done` is called in the loop.
  void add(Work work, Done done = {});

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace covey
