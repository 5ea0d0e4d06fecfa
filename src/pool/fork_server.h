#pragma once

// The warm Python interpreter from which a worker's actors are forked. It is their parent, so it
// signals and reaps them. Orders and reports are JSON datagrams.

#include <sys/types.h>

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "pool/settings.h"
#include "system/os/event_loop.h"

namespace covey::pool {

class ForkServer {
 public:
  // The last report is of the type "gone", and whoever gets it may destroy the fork server.
  using OnReport = std::function<void(const Json& report)>;

  // Throws Error.
  ForkServer(EventLoop& loop, const PoolSettings& settings, OnReport on_report);
  // Waits until the interpreter has killed what is left, and tidied up.
  ~ForkServer();

  pid_t pid() const { return pid_; }
  void order(const Json& order, std::vector<Fd> descriptors = {});

 private:
  struct Order {
    std::string text;
    std::vector<Fd> descriptors;
  };

  void send_orders();
  void await_report();

  std::optional<FdWatch> watch_;
  pid_t pid_ = 0;
  OnReport on_report_;
  std::deque<Order> orders_;
};

}  // namespace covey::pool
