#pragma once

// A pool's head: it listens, and carries messages between its members and the registry.

#include <memory>
#include <string>

#include "pool/settings.h"
#include "system/os/event_loop.h"

namespace covey::pool {

class Head {
 public:
  virtual ~Head() = default;
  // With the port that was chosen.
  virtual const std::string& address() const = 0;
};

// `on_stopped` is called when somebody has asked the pool to stop, and its workers have gone.
// Throws Error.
std::unique_ptr<Head> start_head(EventLoop& loop, const PoolSettings& settings,
                                 Callback on_stopped);

}  // namespace covey::pool
