#include "pool/lines/hub.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

namespace covey::pool {
namespace {

constexpr uint64_t kSoonId = 1;
constexpr uint64_t kSecondId = 2;
constexpr int64_t kSoonNanoseconds = 300'000;
constexpr int64_t kSecondNanoseconds = 999'999'999;

// Both belong to the process rather than to a hub, because a fork has to get at them.
std::mutex hub_mutex;
std::atomic<Hub*> hub_of_process;

}  // namespace

Fd make_epoll() {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  if (!epoll) throw_errno("cannot watch connections");
  return epoll;
}

void add_to_epoll(int epoll, int fd, uint64_t id) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = id}};
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0) throw_errno("cannot watch a connection");
}

bool Served::is_inherited() const { return hub_ != hub_of_process; }

Hub& Hub::get() {
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork([] { hub_mutex.lock(); }, [] { hub_mutex.unlock(); }, abandon_in_fork);
  const std::lock_guard lock(hub_mutex);
  // Never destroyed: its thread runs until the process ends.
  if (hub_of_process == nullptr) hub_of_process = new Hub;
  return *hub_of_process;
}

Hub::Hub() : epoll_(make_epoll()), next_id_(kSecondId + 1) {
  for (const auto& [alarm, id] : {std::pair{&soon_, kSoonId}, {&second_, kSecondId}}) {
    alarm->timer.reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    add_to_epoll(epoll_.get(), alarm->timer.get(), id);
  }
  // Signals are for Python's threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([this] { run(); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// Or the parent's peers would not notice its death for as long as this process lives.
void Hub::abandon_in_fork() {
  if (const Hub* hub = hub_of_process.exchange(nullptr)) {
    for (const auto& [id, entry] : hub->entries_) {
      for (const int fd : entry.served->descriptors()) close(fd);
    }
    for (const Fd* fd : {&hub->epoll_, &hub->soon_.timer, &hub->second_.timer}) close(fd->get());
  }
  hub_mutex.unlock();
}

void Hub::enrol(const std::shared_ptr<Served>& served) {
  const std::lock_guard lock(hub_mutex);
  served->hub_ = this;
  served->id_ = next_id_++;
  entries_[served->id_] = {served.get(), served};
}

void Hub::dispose_of(Served* served) {
  // Its locks may have been held by a thread that a fork does not have.
  if (served->is_inherited()) return;
  {
    const std::lock_guard lock(hub_mutex);
    served->hub_->entries_.erase(served->id_);
  }
  delete served;
}

void Hub::call_when_ready(uint64_t id, int fd, uint32_t events) const {
  epoll_event event{.events = events | EPOLLONESHOT, .data = {.u64 = id}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event) != 0) {
    epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event);
  }
}

void Hub::call_soon(uint64_t id) { set(soon_, id, kSoonNanoseconds); }
void Hub::call_within_second(uint64_t id) { set(second_, id, kSecondNanoseconds); }

void Hub::set(Alarm& alarm, uint64_t id, int64_t nanoseconds) {
  const std::lock_guard lock(hub_mutex);
  const itimerspec delay{.it_value = {0, nanoseconds}};
  if (alarm.waiting.empty()) timerfd_settime(alarm.timer.get(), 0, &delay, nullptr);
  alarm.waiting.push_back(id);
}

void Hub::ring(Alarm& alarm, void (Served::*method)()) {
  uint64_t expirations = 0;
  if (read(alarm.timer.get(), &expirations, sizeof expirations) < 0) return;
  std::vector<uint64_t> due;
  {
    const std::lock_guard lock(hub_mutex);
    due.swap(alarm.waiting);
  }
  for (const uint64_t id : due) call(id, method);
}

void Hub::call(uint64_t id, void (Served::*method)()) {
  std::shared_ptr<Served> served;
  {
    const std::lock_guard lock(hub_mutex);
    const auto found = entries_.find(id);
    if (found != entries_.end()) served = found->second.owner.lock();
  }
  if (served) (*served.*method)();
}

void Hub::run() {
  pthread_setname_np(pthread_self(), "covey-hub");
  std::array<epoll_event, 64> events{};
  for (;;) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), -1);
    for (int index = 0; index < count; ++index) {
      const uint64_t id = events[static_cast<size_t>(index)].data.u64;
      if (id == kSoonId) ring(soon_, &Served::on_soon);
      if (id == kSecondId) ring(second_, &Served::on_second);
      if (id > kSecondId) call(id, &Served::on_ready);
    }
  }
}

}  // namespace covey::pool
