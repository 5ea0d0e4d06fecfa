#include "runtime/store/revival.h"

#include <poll.h>
#include <unistd.h>

#include <fcntl.h>
#include <sys/stat.h>
#include "base/format.h"
#include "base/json.h"
#include "runtime/journal/journal.h"
#include "runtime/protocol/control_messages.h"
#include "system/os/file.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {

Fd open_kept_order(const JobDir& dir) {
  Fd order = try_open(try_read_link(dir.order()).value_or(""), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  struct stat file{};
  // Anybody can make a file there.
  return order && fstat(order.get(), &file) == 0 && file.st_uid == geteuid() ? std::move(order)
                                                                             : Fd();
}

void keep_order(const JobDir& dir, std::string_view order) {
  const std::string path = "/dev/shm/covey-order-" + random_hex(12);
  if (symlink(path.c_str(), dir.order().c_str()) != 0) return;
  const Fd file = try_open(path, O_WRONLY | O_CREAT | O_EXCL);
  if (!file || !write_all(file.get(), order)) forget_order(dir);
}

void forget_order(const JobDir& dir) {
  const std::optional<std::string> path = try_read_link(dir.order());
  if (!path) return;
  unlink(path->c_str());
  unlink(dir.order().c_str());
}

std::optional<pid_t> stopped_supervisor(const JobDir& dir) {
  const Fd connection = try_connect(dir.control());
  return connection ? stopped_peer(connection.get()) : std::nullopt;
}

std::string describe_stopped_supervisor(const JobDir& dir) {
  const std::optional<pid_t> pid = stopped_supervisor(dir);
  if (!pid) return {};
  return format(
      "the supervisor of job {0}, process {1}, has been stopped by a signal; `kill -CONT {1}` lets "
      "it go on, and `covey cancel --force` does without it",
      dir.path.substr(dir.path.rfind('/') + 1), *pid);
}

void refuse_stopped_supervisor(const JobDir& dir) {
  if (const std::string problem = describe_stopped_supervisor(dir); !problem.empty())
    throw Error(problem, kExitUnavailable);
}

bool revive(const JobDir& dir) {
  constexpr int kCatchUpMs = 5000;
  const bool is_on_cluster = exists(dir.deputy());
  const Fd order = is_on_cluster ? Fd() : open_kept_order(dir);
  // Another user, such as root, leaves it to the job's own.
  if (!is_on_cluster && !order) return exists(dir.order());
  Fd connection;
  try {
    const Journal journal(dir);
    unlink(dir.control().c_str());
    const Fd listener = try_listen(dir.control());
    connection = try_connect(dir.control());
    spawn({.argv = {"covey", is_on_cluster ? "__deputy" : "__supervise", dir.path},
           .environment = current_environment(),
           .workdir = "/",
           .descriptors = {-1, -1, -1, order.get(), journal.fd(), listener.get()},
           .detached = true,
           .executable = "/proc/self/exe"});
  } catch (const Error&) {
    return true;  // Another command is doing the same, or the store is read-only.
  }
  std::string request;
  append_frame(request, encode_request(FollowPhases{}));
  pollfd answer{connection.get(), POLLIN, 0};
  if (write_all(connection.get(), request)) poll(&answer, 1, kCatchUpMs);
  return true;
}

}  // namespace covey
