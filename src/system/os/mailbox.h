#pragma once

// How other threads reach an event loop.

#include <functional>
#include <memory>

#include "system/os/event_loop.h"

namespace covey {

class Mailbox {
 public:
  // For any thread, at any time: once the mailbox is gone, what is posted is dropped.
  using Sender = std::function<void(Callback)>;

  explicit Mailbox(EventLoop& loop);
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox();

  Sender sender() const;

  // Does `work` on a thread of its own. What it returns is then called in the loop.
  void in_background(std::function<Callback()> work) const;

 private:
  struct Shared;
  void await_mail();

  std::shared_ptr<Shared> shared_;
  FdWatch bell_;
};

// A thread that nobody waits for, and that takes no signals.
void start_thread(std::function<void()> body);

}  // namespace covey
