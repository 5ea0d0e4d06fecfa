#include "system/os/event_loop.h"

#include <sys/signalfd.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include "system/os/system.h"

namespace covey {
namespace {

namespace asio = boost::asio;
using Executor = asio::io_context::executor_type;
using Descriptor = asio::posix::basic_stream_descriptor<Executor>;

// Asio may have queued a completion before its owner went away.
auto while_alive(std::weak_ptr<void> owner, Callback callback) {
  return [owner = std::move(owner),
          callback = std::move(callback)](const boost::system::error_code& error) {
    if (error != asio::error::operation_aborted && !owner.expired()) callback();
  };
}

class AsioTimer final : public Clock::Timer {
 public:
  explicit AsioTimer(const Executor& executor) : timer_(executor) {}

  void set(Duration delay, Callback callback) override {
    setting_ = std::make_shared<char>();
    timer_.expires_after(delay);
    timer_.async_wait(while_alive(setting_, std::move(callback)));
  }

 private:
  asio::steady_timer::rebind_executor<Executor>::other timer_;
  std::shared_ptr<void> setting_;
};

Fd signal_descriptor(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  Fd fd(signalfd(-1, &set, SFD_CLOEXEC));
  if (!fd) throw_errno("cannot watch signals");
  return fd;
}

}  // namespace

struct EventLoop::Impl {
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE};
};

EventLoop::EventLoop() : impl_(std::make_unique<Impl>()) {}
EventLoop::~EventLoop() = default;

Instant EventLoop::now() const { return covey::now(); }

std::unique_ptr<Clock::Timer> EventLoop::make_timer() {
  return std::make_unique<AsioTimer>(impl_->context.get_executor());
}

void EventLoop::run() { impl_->context.run(); }
void EventLoop::stop() { impl_->context.stop(); }
void EventLoop::post(Callback callback) { asio::post(impl_->context, std::move(callback)); }

struct FdWatch::Impl {
  Descriptor descriptor;
};

FdWatch::FdWatch(EventLoop& loop, Fd fd)
    : impl_(std::make_shared<Impl>(Impl{Descriptor(loop.impl_->context.get_executor())})) {
  set_nonblocking(fd.get());
  impl_->descriptor.assign(fd.get());
  fd.release();
}

// Closing alone would leave the descriptor in the epoll set while a fork still holds a copy.
FdWatch::~FdWatch() { close(impl_->descriptor.release()); }

int FdWatch::fd() const { return impl_->descriptor.native_handle(); }

void FdWatch::when_readable(Callback callback) {
  impl_->descriptor.async_wait(Descriptor::wait_read, while_alive(impl_, std::move(callback)));
}

void FdWatch::when_writable(Callback callback) {
  impl_->descriptor.async_wait(Descriptor::wait_write, while_alive(impl_, std::move(callback)));
}

SignalWatch::SignalWatch(EventLoop& loop, std::initializer_list<int> signals, Handler handler)
    : watch_(loop, signal_descriptor(signals)), handler_(std::move(handler)) {
  wait();
}

void SignalWatch::wait() {
  watch_.when_readable([this] {
    signalfd_siginfo info{};
    const bool received = read(watch_.fd(), &info, sizeof info) == sizeof info;
    wait();
    if (received) handler_(static_cast<int>(info.ssi_signo), static_cast<int>(info.ssi_pid));
  });
}

}  // namespace covey
