#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <set>

#include "runtime/store/database.h"
#include "system/os/fd.h"

namespace covey {

// The loopback ports through which a browser reaches a server that may have only its Unix socket.
class BrowserPorts {
 public:
  using Serve = std::function<void(Fd socket)>;

  // `plain_port` is one on 127.0.0.1 that the server listens on anyway.
  void prepare(Serve serve, std::optional<int> plain_port);

  // Listens on `port`, or else where it did last, and returns that. Throws Error.
  int open(Database& job_table, std::optional<int> port);

  // After a restart, so that pages which are open find the server again.
  void reopen(Database& job_table);

 private:
  int listen_on(int port);

  std::mutex mutex_;
  Serve serve_;
  std::set<int> ports_;
};

}  // namespace covey
