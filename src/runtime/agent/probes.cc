#include "runtime/agent/probes.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "base/format.h"
#include "system/os/file.h"
#include "system/os/process_tree.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {
namespace {

constexpr auto kProbeFiles = std::to_array<std::pair<const char*, const char*>>({
    {
        "editable.py",
#include "editable_text.h"
    },
    {
        "launchers.py",
#include "launchers_text.h"
    },
    {
        "trainers.py",
#include "trainers_text.h"
    },
    {
        "worlds.py",
#include "worlds_text.h"
    },
    {
        "sitecustomize.py",
#include "sitecustomize_text.h"
    },
});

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

// Its forks keep the connection open.
bool Probe::is_running() const { return connection && !ended_at && is_alive(pid); }

void Probe::become_wrapper() {
  is_wrapper = true;
  rank.reset();
}

void Probe::answer(const std::string& text) const {
  if (connection) try_send(connection->fd(), text + "\n", {});
}

Probes::Probes(EventLoop& loop, std::string directory, Handlers handlers)
    : loop_(loop),
      directory_(std::move(directory)),
      address_("covey/probe/" + random_hex(8)),
      handlers_(std::move(handlers)),
      listener_(loop, listen_for_probes(address_)),
      pause_(loop),
      patience_(loop) {
  for (const auto& [name, text] : kProbeFiles) provide_python_file(directory_ + "/" + name, text);
  await_callers();
}

void Probes::plant_in(Strings& environment, size_t child, bool may_wait) const {
  if (std::ranges::count(environment, "COVEY_PROBE=off") > 0) return;
  std::string path = directory_;
  std::erase_if(environment, [&](const std::string& entry) {
    constexpr std::string_view kPath = "PYTHONPATH=";
    if (entry.starts_with(kPath) && entry != kPath) path += ":" + entry.substr(kPath.size());
    return entry.starts_with(kPath) || entry.starts_with("COVEY_PROBE=");
  });
  environment.push_back("PYTHONPATH=" + path);
  environment.push_back(format("COVEY_PROBE={} {} {}", address_, child, may_wait ? getpid() : 0));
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
      const std::string record = probe.unread.substr(1, end - 1);
      probe.unread.erase(0, end + 1);
      hear(probe, record);
    }
  }
}

void Probes::hear(Probe& probe, std::string_view record) {
  const size_t end = std::min(record.find('\n'), record.size());
  const Strings words = split(record.substr(0, end), ' ');
  if (words.empty()) return;
  const std::string& verb = words.front();
  if (verb == "hello") {
    if (words.size() == 4) greet(probe, words);
  } else if (verb == "raised" || verb == "exits" || verb == "ending") {
    note_end(probe, words, record.substr(end));
  } else if (verb == "imports") {
    probe.has_framework = true;
  } else if (verb == "alive") {
    last_collective_ = now();
  } else {
    if (verb == "wraps") probe.become_wrapper();
    handlers_.on_other(probe, words, record.substr(end));
  }
}

void Probes::note_end(Probe& probe, const Strings& words, std::string_view text) {
  const bool is_news = !probe.ended_at && words.size() == 2;
  if (!probe.ended_at) probe.ended_at = now();
  if (!probe.child) return;
  if (is_news && words[0] == "exits")
    probe.exit_code = static_cast<int>(parse_integer(words[1]).value_or(0));
  if (is_news && words[0] == "raised") {
    probe.raised = {words[1], std::string(text)};
    // That one is what a reader such as `head` does to its writer.
    if (words[1] != "BrokenPipeError") {
      first_to_raise_.try_emplace(
          probe.origin, Probe{probe.pid, probe.parent, probe.origin, probe.child, probe.rank,
                              probe.raised, 0, probe.ended_at});
    }
  }
  probe.is_finalizing = words[0] == "ending";
  if (probe.has_failed()) handlers_.on_failed(probe);
}

// What a rank's own Python subprocesses do is the rank's business.
void Probes::greet(Probe& probe, const Strings& words) {
  const auto child = static_cast<size_t>(parse_integer(words[1]).value_or(0));
  probe.origin = child;
  probe.parent = static_cast<pid_t>(parse_integer(words[3]).value_or(0));
  const Probe* crashed = first_to_raise(child);
  if (crashed != nullptr && crashed->parent == probe.parent) {
    const Probe* parent = find(probe.parent);
    if (parent != nullptr && parent->is_launcher) first_to_raise_.erase(child);
  }
  if (const auto rank = parse_integer(words[2])) probe.rank = static_cast<int>(*rank);
  for (Probe& other : probes_) {
    if (other.child != child || other.rank != probe.rank || other.is_wrapper) continue;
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

Probe* Probes::find(pid_t pid) {
  // Over an exec, a process is a new probe.
  const auto found = std::ranges::find_if(probes_.rbegin(), probes_.rend(), [&](const Probe& one) {
    return one.pid == pid && one.connection;
  });
  return found == probes_.rend() ? nullptr : &*found;
}

std::vector<Probe*> Probes::above(const Probe& probe) {
  std::vector<Probe*> found;
  for (const Ancestor& ancestor : ancestors_of(probe.pid)) {
    if (Probe* other = find(ancestor.pid)) found.push_back(other);
  }
  return found;
}

const Probe* Probes::first_to_raise(size_t child) const {
  const auto found = first_to_raise_.find(child);
  return found == first_to_raise_.end() ? nullptr : &found->second;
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
