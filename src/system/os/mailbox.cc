#include "system/os/mailbox.h"

#include <sys/eventfd.h>

#include <csignal>
#include <mutex>
#include <thread>
#include <vector>

namespace covey {

struct Mailbox::Shared {
  std::mutex mutex;
  std::vector<Callback> mail;
  int bell = -1;
};

Mailbox::Mailbox(EventLoop& loop)
    : shared_(std::make_shared<Shared>()), bell_(loop, Fd(eventfd(0, EFD_CLOEXEC))) {
  shared_->bell = bell_.fd();
  await_mail();
}

Mailbox::~Mailbox() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->bell = -1;
}

Mailbox::Sender Mailbox::sender() const {
  return [shared = shared_](Callback callback) {
    const std::scoped_lock lock(shared->mutex);
    if (shared->bell < 0) return;
    shared->mail.push_back(std::move(callback));
    if (shared->mail.size() == 1) eventfd_write(shared->bell, 1);
  };
}

void Mailbox::in_background(std::function<Callback()> work) const {
  start_thread([work = std::move(work), post = sender()] {
    if (Callback done = work()) post(std::move(done));
  });
}

void Mailbox::await_mail() {
  bell_.when_readable([this] {
    const std::shared_ptr<Shared> shared = shared_;
    std::vector<Callback> mail;
    {
      const std::scoped_lock lock(shared->mutex);
      eventfd_t count = 0;
      eventfd_read(shared->bell, &count);
      mail.swap(shared->mail);
    }
    await_mail();
    // One of them may destroy the mailbox.
    for (const Callback& callback : mail) {
      if (shared->bell >= 0) callback();
    }
  });
}

void start_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(std::move(body)).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace covey
