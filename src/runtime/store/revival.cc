#include "runtime/store/revival.h"

#include <poll.h>
#include <unistd.h>

#include "base/json.h"
#include "runtime/protocol/control_messages.h"
#include "runtime/store/journal.h"
#include "system/os/process.h"
#include "system/os/socket.h"
#include "system/os/system.h"

namespace covey {

void revive_deputy(const JobDir& dir) {
  constexpr int kCatchUpMs = 5000;
  Fd connection;
  try {
    const Journal journal(dir);
    unlink(dir.control().c_str());
    const Fd listener = try_listen(dir.control());
    connection = try_connect(dir.control());
    spawn({.argv = {"covey", "__deputy", dir.path},
           .environment = current_environment(),
           .workdir = "/",
           .descriptors = {-1, -1, -1, -1, journal.fd(), listener.get()},
           .detached = true,
           .executable = "/proc/self/exe"});
  } catch (const Error&) {
    return;  // Another command is doing the same, or the store is read-only.
  }
  std::string request;
  append_frame(request, encode_request(FollowPhases{}));
  pollfd answer{connection.get(), POLLIN, 0};
  if (write_all(connection.get(), request)) poll(&answer, 1, kCatchUpMs);
}

}  // namespace covey
