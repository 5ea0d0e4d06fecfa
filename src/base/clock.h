#pragma once

#include <functional>
#include <memory>
#include "base/time.h"

namespace covey {

using Callback = std::function<void()>;

// The time, and timers. An EventLoop is the real one, and a simulation has its own.
class Clock {
 public:
  class Timer {
   public:
    virtual ~Timer() = default;
    virtual void set(Duration delay, Callback callback) = 0;
  };

  virtual ~Clock() = default;
  virtual Instant now() const = 0;
  virtual std::unique_ptr<Timer> make_timer() = 0;
};

// Calls back once. Destroying it calls that off, even if it is already due.
class Countdown {
 public:
  explicit Countdown(Clock& clock) : timer_(clock.make_timer()) {}

  // Replaces what was set before.
  void set(Duration delay, Callback callback) { timer_->set(delay, std::move(callback)); }

 private:
  std::unique_ptr<Clock::Timer> timer_;
};

}  // namespace covey
