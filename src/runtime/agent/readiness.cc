#include "runtime/agent/readiness.h"

#include <filesystem>
#include <set>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "system/http/connection.h"
#include "system/http/tcp.h"
#include "system/os/file.h"
#include "system/os/process_tree.h"

namespace covey {
namespace {

constexpr Duration kSlowWait = std::chrono::seconds(15);

// As the links in /proc/PID/fd name them.
std::set<std::string> listening_sockets(int port) {
  constexpr std::string_view kListenState = "0A";
  const std::string suffix = port == 0 ? "" : format(":{:04X}", port);
  std::set<std::string> sockets;
  for (const char* table : {"/proc/self/net/tcp", "/proc/self/net/tcp6"}) {
    for (const std::string& line : split(try_read_file(table).value_or(""), '\n')) {
      Strings columns = split(line, ' ');
      std::erase(columns, "");
      if (columns.size() > 9 && columns[3] == kListenState && columns[1].ends_with(suffix))
        sockets.insert(format("socket:[{}]", columns[9]));
    }
  }
  return sockets;
}

}  // namespace

bool is_listening(int port) {
  const std::set<std::string> sockets = listening_sockets(port);
  if (port != 0 || sockets.empty()) return !sockets.empty();
  for (const Descendant& process : descendants()) {
    std::error_code gone;
    for (std::filesystem::directory_iterator file(format("/proc/{}/fd", process.pid), gone), end;
         file != end; file.increment(gone)) {
      if (sockets.contains(std::filesystem::read_symlink(*file, gone))) return true;
    }
  }
  return false;
}

bool takes_connections(const std::string& address) {
  try {
    connect_tcp(parse_host_port(address).value_or(HostPort()), std::chrono::seconds(1));
    return true;
  } catch (const ConnectionError&) {
    return false;
  }
}

ReadinessCheck::ReadinessCheck(Clock& clock, std::function<bool()> is_ready, Callback on_ready,
                               Callback on_slow)
    : clock_(clock),
      is_ready_(std::move(is_ready)),
      on_ready_(std::move(on_ready)),
      on_slow_(std::move(on_slow)) {
  next_.set({}, [this] { ask(); });
}

void ReadinessCheck::ask() {
  if (is_ready_()) {
    on_ready_();
    return;
  }
  next_.set(pause_.next(), [this] { ask(); });
  if (on_slow_ && clock_.now() > began_ + kSlowWait) std::exchange(on_slow_, {})();
}

}  // namespace covey
