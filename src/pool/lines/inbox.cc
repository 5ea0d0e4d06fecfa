#include "pool/lines/inbox.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

namespace covey::pool {

Inbox::Inbox() : epoll_(make_epoll()), bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  add_to_epoll(epoll_.get(), bell_.get(), static_cast<uint64_t>(bell_.get()));
}

void Inbox::deliver(Delivery delivery) {
  if (is_inherited()) return;
  const std::lock_guard lock(mutex_);
  deliveries_.push_back(std::move(delivery));
  if (std::exchange(is_asleep_, false)) eventfd_write(bell_.get(), 1);
}

std::optional<Delivery> Inbox::take_if_any() {
  const std::lock_guard lock(mutex_);
  if (deliveries_.empty()) return std::nullopt;
  Delivery first = std::move(deliveries_.front());
  deliveries_.pop_front();
  return first;
}

std::optional<Delivery> Inbox::take(int milliseconds) {
  std::unique_lock lock(mutex_);
  if (deliveries_.empty()) {
    is_asleep_ = true;
    lock.unlock();
    std::array<epoll_event, 64> events;
    const int count = spinner_.wait(milliseconds, [&](int limit) {
      return epoll_wait(epoll_.get(), events.data(), events.size(), limit);
    });
    lock.lock();
    is_asleep_ = false;
    for (int index = 0; index < count; ++index) {
      const auto fd = static_cast<int>(events[static_cast<size_t>(index)].data.u64);
      eventfd_t rings = 0;
      if (fd == bell_.get()) eventfd_read(fd, &rings);
      const auto reader = readers_.find(fd);
      if (reader == readers_.end()) continue;
      // A copy, because reading may end the watch.
      const std::function<void()> read = reader->second;
      lock.unlock();
      read();
      lock.lock();
    }
  }
  lock.unlock();
  return take_if_any();
}

void Inbox::watch(int fd, std::function<void()> read) {
  const std::lock_guard lock(mutex_);
  add_to_epoll(epoll_.get(), fd, static_cast<uint64_t>(fd));
  readers_[fd] = std::move(read);
}

void Inbox::unwatch(int fd) {
  const std::lock_guard lock(mutex_);
  if (readers_.erase(fd) == 1) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

}  // namespace covey::pool
