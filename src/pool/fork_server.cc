#include "pool/fork_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/json.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey::pool {
namespace {

constexpr const char* kBootstrap =
#include "fork_server_main_text.h"
    ;

constexpr size_t kLargestReport = size_t{64} << 10U;

Strings actors_environment() {
  Strings environment = current_environment();
  // A slot is one CPU, and these libraries would start a thread for each of the machine's.
  if (!get_env("OMP_NUM_THREADS")) environment.emplace_back("OMP_NUM_THREADS=1");
  return environment;
}

}  // namespace

ForkServer::ForkServer(EventLoop& loop, const PoolSettings& settings, OnReport on_report)
    : on_report_(std::move(on_report)) {
  auto [ours, theirs] = make_socket_pair(SocketKind::kDatagrams);
  Strings argv = settings.python.empty() ? interpreter_command() : settings.python;
  argv.insert(argv.end(), {"-c", kBootstrap});
  argv.insert(argv.end(), settings.packages.begin(), settings.packages.end());
  pid_ = spawn({.argv = argv,
                .environment = actors_environment(),
                .descriptors = {-1, STDERR_FILENO, STDERR_FILENO, theirs.get()}});
  watch_.emplace(loop, std::move(ours));
  order({{"preload", settings.preload}, {"key", settings.key}, {"address", settings.address}});
  await_report();
}

ForkServer::~ForkServer() {
  watch_.reset();
  kill(-pid_, SIGTERM);
  wait_for(pid_);
}

void ForkServer::order(const Json& order, std::vector<Fd> descriptors) {
  orders_.push_back({dump(order), std::move(descriptors)});
  if (orders_.size() == 1) send_orders();
}

void ForkServer::send_orders() {
  for (; !orders_.empty(); orders_.pop_front()) {
    std::vector<int> numbers;
    for (const Fd& descriptor : orders_.front().descriptors) numbers.push_back(descriptor.get());
    if (!try_send(watch_->fd(), orders_.front().text, numbers) && errno == EAGAIN) {
      watch_->when_writable([this] { send_orders(); });
      return;
    }
  }
}

void ForkServer::await_report() {
  watch_->when_readable([this] {
    std::array<char, kLargestReport> text;
    const ssize_t size = recv(watch_->fd(), text.data(), text.size(), 0);
    // A reset says that orders went unread. Reports may still be waiting.
    const bool is_gone = size == 0 || (size < 0 && errno != EAGAIN && errno != ECONNRESET);
    if (is_gone) {
      std::exchange(on_report_, {})({{"type", "gone"}});
      return;
    }
    await_report();
    if (size > 0) on_report_(Json::parse(text.data(), text.data() + size));
  });
}

}  // namespace covey::pool
