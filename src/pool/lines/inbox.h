#pragma once

// What one thread waits for: messages from any number of lines, and tickets that are done.

#include <deque>
#include <functional>
#include <optional>

#include "pool/lines/hub.h"
#include "pool/lines/spinner.h"
#include "pool/transport/link.h"

namespace covey::pool {

class Line;

struct Delivery {
  std::shared_ptr<Line> line;      // Null for a token, or a failure that nobody looked at.
  std::optional<Message> message;  // Absent for a token, or when the line has closed.
  uint64_t token = 0;
};

class Inbox final : public Served {
 public:
  // Throws Error.
  Inbox();

  void deliver(Delivery delivery);
  std::optional<Delivery> take_if_any();
  // Absent after `milliseconds`, if that is not negative, or a signal. It may also return early.
  std::optional<Delivery> take(int milliseconds);

  // The thread that takes will call `read` when `fd` is readable, which spares a switch of threads.
  void watch(int fd, std::function<void()> read);
  void unwatch(int fd);

 private:
  std::vector<int> descriptors() const override { return {epoll_.get(), bell_.get()}; }

  Fd epoll_;
  Fd bell_;
  std::mutex mutex_;
  std::deque<Delivery> deliveries_;
  std::unordered_map<int, std::function<void()>> readers_;
  Spinner spinner_;
  bool is_asleep_ = false;
};

}  // namespace covey::pool
