#pragma once

// A single-threaded event loop. It is Boost.Asio, kept out of headers for the sake of build time.
// Destroying a watch or a timer calls off its callbacks, even ones that are already due.

#include <functional>
#include <initializer_list>
#include <memory>

#include "base/clock.h"
#include "base/time.h"
#include "system/os/fd.h"

namespace covey {

class EventLoop final : public Clock {
 public:
  EventLoop();
  ~EventLoop() override;

  Instant now() const override;
  std::unique_ptr<Timer> make_timer() override;

  // Until stop(). An exception from a callback passes through.
  void run();
  void stop();
  void post(Callback callback);

 private:
  friend class FdWatch;

  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Owns a descriptor and makes it non-blocking. Each call waits once.
class FdWatch {
 public:
  FdWatch(EventLoop& loop, Fd fd);
  FdWatch(const FdWatch&) = delete;
  FdWatch& operator=(const FdWatch&) = delete;
  ~FdWatch();

  int fd() const;
  void when_readable(Callback callback);
  void when_writable(Callback callback);

 private:
  struct Impl;
  std::shared_ptr<Impl> impl_;
};

// Blocks the signals and delivers them through the loop. For SIGCHLD, `sender` is the first child
// that ended since the last delivery.
class SignalWatch {
 public:
  using Handler = std::function<void(int signal, int sender)>;
  SignalWatch(EventLoop& loop, std::initializer_list<int> signals, Handler handler);

 private:
  void wait();

  FdWatch watch_;
  Handler handler_;
};

}  // namespace covey
