#pragma once

// A machine's part in a pool: it starts and stops actors as the head says, and carries their
// output. Without a head it keeps them running, and keeps trying to join again.

#include <functional>
#include <memory>
#include <string>

#include "pool/settings.h"
#include "system/os/event_loop.h"

namespace covey::pool {

class Worker {
 public:
  virtual ~Worker() = default;
  // Ends its actors, and then calls `on_stopped`.
  virtual void stop() = 0;
};

struct WorkerEvents {
  Callback on_joined;  // The first time only.
  Callback on_stopped;
  std::function<void(const std::string&)> log;
};

// Throws Error, also from the loop: if it never gets to join, or has long been without a head.
std::unique_ptr<Worker> start_worker(EventLoop& loop, const PoolSettings& settings,
                                     const Strings& gpus, WorkerEvents events);

}  // namespace covey::pool
