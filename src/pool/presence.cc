#include "pool/presence.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/format.h"
#include "base/json.h"
#include "job/spec/diagnostics.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey::pool {
namespace {

// Homes are often shared between machines.
std::string presence_directory() { return format("{}/running/{}", pools_directory(), host_name()); }

// 0 if nobody has it, or somebody in another PID namespace.
pid_t holder_of(const std::string& path) {
  const Fd file = try_open(path, O_RDONLY);
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (!file || fcntl(file.get(), F_GETLK, &lock) != 0) return 0;
  if (lock.l_type != F_UNLCK) return std::max(lock.l_pid, 0);
  if (file_size(file.get()) > 0) unlink(path.c_str());
  return 0;
}

}  // namespace

Presence::Presence(PoolSettings settings) : path_(presence_directory() + "/" + random_hex(6)) {
  make_directories(pools_directory(), 0700);
  make_directories(presence_directory());
  file_ = open_file(path_, O_WRONLY | O_CREAT | O_EXCL);
  const struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  settings.key.clear();
  if (fcntl(file_.get(), F_SETLK, &lock) != 0 || !write_all(file_.get(), dump(settings))) {
    throw_errno("cannot write " + path_);
  }
}

Presence::~Presence() { unlink(path_.c_str()); }

std::vector<PoolProcess> pool_processes() {
  std::vector<PoolProcess> found;
  for (const std::string& name : list_directory(presence_directory())) {
    const std::string path = presence_directory() + "/" + name;
    const pid_t pid = holder_of(path);
    const Json settings = Json::parse(try_read_file(path).value_or(""), nullptr, false);
    if (pid > 0 && settings.is_object()) found.push_back({pid, settings, path});
  }
  return found;
}

HostPort pool_address(const std::string& text) {
  const auto address = parse_host_port(parse_integer(text) ? "localhost:" + text : text);
  if (!address || address->port == 0) {
    throw Error(format("expected a pool's address, like localhost:{}, and found {}", kDefaultPort,
                       quote(text)));
  }
  return *address;
}

bool is_same_pool(const std::string& one, const std::string& other) {
  const HostPort first = pool_address(one);
  const HostPort second = pool_address(other);
  const auto is_here = [](const HostPort& address) {
    return address.is_loopback() || address.host.empty() || address.host == "0.0.0.0" ||
           address.host == "::" || address.host == host_name();
  };
  return first.port == second.port &&
         (first.host == second.host || (is_here(first) && is_here(second)));
}

void end_process(const PoolProcess& process) {
  const Instant deadline = now() + kDefaultSilence;
  if (holder_of(process.path) == process.pid) kill(process.pid, SIGTERM);
  while (holder_of(process.path) == process.pid) {
    if (now() > deadline) kill(process.pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace covey::pool
