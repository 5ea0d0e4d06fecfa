#include "runtime/store/server_lock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/error.h"
#include "base/format.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Of one length, so that a full disk can still change one for another.
constexpr std::string_view kPrivateMark = "private\n";
constexpr std::string_view kStartedMark = "started\n";
constexpr std::string_view kStoppedMark = "stopped\n";

std::string lock_path(const std::string& home) { return home + "/server.lock"; }

void write_mark(const Fd& file, std::string_view mark) {
  [[maybe_unused]] const ssize_t ignored = pwrite(file.get(), mark.data(), mark.size(), 0);
}

}  // namespace

ServerPresence look_for_server(const std::string& home) {
  const Fd file = try_open(lock_path(home), O_RDONLY);
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (!file || fcntl(file.get(), F_GETLK, &lock) != 0) return {};
  return {lock.l_type == F_UNLCK ? std::nullopt : std::optional(lock.l_pid),
          read_all(file.get()) == kPrivateMark};
}

bool stop_server(const std::string& home) {
  const std::optional<pid_t> pid = look_for_server(home).pid;
  if (!pid) return false;
  if (*pid <= 0 || (kill(*pid, SIGTERM) != 0 && errno != ESRCH)) {
    throw Error("the server is another user's, or runs on another machine or in a container",
                kExitUnavailable);
  }
  kill(*pid, SIGCONT);
  for (const Instant began = now(); look_for_server(home).pid == pid; usleep(2000)) {
    // It is made to be killed at any moment.
    if (now() > began + std::chrono::seconds(20)) kill(*pid, SIGKILL);
    if (now() > began + std::chrono::seconds(40))
      throw Error(format("the server, process {}, does not stop", *pid), kExitUnavailable);
  }
  return true;
}

std::optional<ServerLock> ServerLock::take(const std::string& home, bool is_private) {
  Fd file = open_file(lock_path(home), O_RDWR | O_CREAT);
  struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), F_SETLK, &lock) != 0) {
    if (errno == EAGAIN || errno == EACCES) return std::nullopt;
    throw_errno("cannot lock " + lock_path(home));
  }
  write_mark(file, is_private ? kPrivateMark : kStartedMark);
  return ServerLock(std::move(file));
}

void ServerLock::sign_off() const { write_mark(file_, kStoppedMark); }

bool ServerLock::is_in_place() const {
  struct stat info{};
  return fstat(file_.get(), &info) != 0 || info.st_nlink > 0;
}

}  // namespace covey
