#pragma once

#include <functional>
#include <string>

#include "base/backoff.h"
#include "base/clock.h"

namespace covey {

// Whether a socket on this machine listens on that TCP port, or for 0, whether a descendant of this
// process listens on any. Nothing connects, which some servers would take for a client.
bool is_listening(int port);
// `address` is HOST:PORT.
bool takes_connections(const std::string& address);

// Asks `is_ready` at growing intervals, and calls `on_ready` once when it says yes. If that takes
// long, `on_slow` is called once first. Destroying it ends the wait.
class ReadinessCheck {
 public:
  ReadinessCheck(Clock& clock, std::function<bool()> is_ready, Callback on_ready,
                 Callback on_slow = {});

 private:
  void ask();

  Clock& clock_;
  std::function<bool()> is_ready_;
  Callback on_ready_;
  Callback on_slow_;
  Instant began_ = clock_.now();
  Backoff pause_{std::chrono::milliseconds(5), std::chrono::milliseconds(250), 1.1};
  Countdown next_{clock_};
};

}  // namespace covey
