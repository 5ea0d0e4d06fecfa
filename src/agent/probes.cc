#include "agent/probes.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "base/format.h"
#include "os/file.h"
#include "os/socket.h"
#include "os/system.h"

namespace covey {
namespace {

constexpr const char* kProbeText =
#include "sitecustomize_text.h"
    ;

constexpr size_t kLongestRecord = size_t{256} << 10U;
constexpr Duration kBetweenLooks = std::chrono::milliseconds(50);
constexpr int kLooksUntilInsisting = 10;
constexpr int kLooksUntilGivingUp = 30;

Fd listen_for_probes(const std::string& address) {
  Fd listener = try_listen("@" + address);
  if (!listener) throw_errno("cannot listen for Python processes");
  return listener;
}

pid_t pid_behind(const Fd& connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

}  // namespace

void provide_python_file(const std::string& path, std::string_view text) {
  if (exists(path)) return;
  make_directories(parent_of(path));
  write_file(path, text, 0644);
}

Probes::Probes(EventLoop& loop, std::string directory, std::function<void(const Probe&)> on_failed)
    : loop_(loop),
      directory_(std::move(directory)),
      address_("covey/probe/" + random_hex(8)),
      on_failed_(std::move(on_failed)),
      listener_(loop, listen_for_probes(address_)),
      pause_(loop),
      patience_(loop) {
  provide_python_file(directory_ + "/sitecustomize.py", kProbeText);
  await_callers();
}

void Probes::plant_in(Strings& environment, size_t child) const {
  if (std::ranges::count(environment, "COVEY_PROBE=off") > 0) return;
  std::string path = directory_;
  std::erase_if(environment, [&](const std::string& entry) {
    constexpr std::string_view kPath = "PYTHONPATH=";
    if (entry.starts_with(kPath) && entry != kPath) path += ":" + entry.substr(kPath.size());
    return entry.starts_with(kPath) || entry.starts_with("COVEY_PROBE=");
  });
  environment.push_back("PYTHONPATH=" + path);
  environment.push_back(format("COVEY_PROBE={} {}", address_, child));
}

void Probes::await_callers() {
  listener_.when_readable([this] {
    accept_callers();
    // Perhaps out of descriptors, which leaves the socket readable.
    pause_.set(errno == EAGAIN ? Duration() : kBetweenLooks, [this] { await_callers(); });
  });
}

void Probes::accept_callers() {
  probes_.remove_if([](const Probe& probe) { return !probe.connection && !probe.child; });
  while (Fd connection = accept_own_user(listener_.fd())) {
    Probe& probe = probes_.emplace_back(Probe{pid_behind(connection)});
    probe.connection = std::make_unique<FdWatch>(loop_, std::move(connection));
    await_news(probe);
  }
}

void Probes::await_news(Probe& probe) {
  probe.connection->when_readable([this, &probe] {
    read_news(probe);
    if (probe.connection) await_news(probe);
  });
}

void Probes::catch_up() {
  accept_callers();
  for (Probe& probe : probes_) read_news(probe);
}

// A record is between the bytes 1 and 2. What is outside of one is a stack.
void Probes::read_news(Probe& probe) {
  std::array<char, 16384> buffer;
  while (probe.connection) {
    const ssize_t count = read(probe.connection->fd(), buffer.data(), buffer.size());
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0 || probe.unread.size() > kLongestRecord) {
      probe.connection.reset();
      return;
    }
    probe.unread.append(buffer.data(), static_cast<size_t>(count));
    for (;;) {
      const size_t start = std::min(probe.unread.find('\x01'), probe.unread.size());
      if (probe.dump.size() < kLongestRecord) probe.dump += probe.unread.substr(0, start);
      const size_t end = probe.unread.erase(0, start).find('\x02');
      if (end == std::string::npos) break;
      hear(probe, std::string_view(probe.unread).substr(1, end - 1));
      probe.unread.erase(0, end + 1);
    }
  }
}

void Probes::hear(Probe& probe, std::string_view record) {
  const size_t end = std::min(record.find('\n'), record.size());
  const Strings words = split(record.substr(0, end), ' ');
  if (words.size() == 3 && words[0] == "hello") greet(probe, words);
  if (!probe.child || probe.ended_at || words.empty() || words[0] == "hello") return;
  probe.ended_at = now();
  if (words.size() != 2) return;
  if (words[0] == "raised") probe.raised = {words[1], std::string(record.substr(end))};
  if (words[0] == "exits") probe.exit_code = static_cast<int>(parse_integer(words[1]).value_or(0));
  if (probe.has_failed()) on_failed_(probe);
}

// What a rank's own Python subprocesses do is the rank's business.
void Probes::greet(Probe& probe, const Strings& words) {
  const auto child = static_cast<size_t>(parse_integer(words[1]).value_or(0));
  if (const auto rank = parse_integer(words[2])) probe.rank = static_cast<int>(*rank);
  for (Probe& other : probes_) {
    if (other.child != child || other.rank != probe.rank) continue;
    read_news(other);
    if (other.connection && kill(other.pid, 0) == 0) return;
    other.child.reset();
  }
  probe.child = child;
}

std::vector<const Probe*> Probes::of(size_t child) const {
  std::vector<const Probe*> found;
  for (const Probe& probe : probes_) {
    if (probe.child == child) found.push_back(&probe);
  }
  return found;
}

void Probes::take_stacks(Callback on_taken) {
  on_taken_.push_back(std::move(on_taken));
  if (on_taken_.size() > 1) return;
  catch_up();
  for (Probe& probe : probes_) probe.dump.clear();
  signal_the_silent(SIGURG);
  await_stacks(1);
}

// To the main thread. False if there is nobody left to ask.
bool Probes::signal_the_silent(int signal) const {
  bool any = false;
  for (const Probe& probe : probes_) {
    if (!probe.child || !probe.connection || probe.ended_at || !probe.dump.empty()) continue;
    any = syscall(SYS_tgkill, probe.pid, probe.pid, signal) == 0 || any;
  }
  return any;
}

void Probes::await_stacks(int looks) {
  // One look later than the last answer began, so that it is whole.
  const bool is_last = !signal_the_silent(looks == kLooksUntilInsisting ? SIGWINCH : 0) ||
                       looks == kLooksUntilGivingUp;
  patience_.set(kBetweenLooks, [this, looks, is_last] {
    catch_up();
    if (!is_last) {
      await_stacks(looks + 1);
      return;
    }
    for (const Callback& on_taken : std::exchange(on_taken_, {})) on_taken();
  });
}

}  // namespace covey
