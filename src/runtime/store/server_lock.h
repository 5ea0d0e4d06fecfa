#pragma once

// One server to a store. Its lock goes with its process, however that ends.

#include <sys/types.h>

#include <optional>
#include <string>

#include "system/os/fd.h"

namespace covey {

struct ServerPresence {
  std::optional<pid_t> pid;  // Of the server that is running. 0 if it is in another PID namespace.
  bool is_private = false;   // It started by itself. With no pid: such a one was killed.
};

inline std::string server_socket(const std::string& home) { return home + "/server.sock"; }

// Not for the server itself: closing any descriptor of the file would drop its lock.
ServerPresence look_for_server(const std::string& home);

// Asks the server to stop, and waits until it has. False if none was running. Throws Error.
bool stop_server(const std::string& home);

class ServerLock {
 public:
  // Absent if another server has it. Throws Error.
  static std::optional<ServerLock> take(const std::string& home, bool is_private);

  // Before an orderly exit, so that nobody takes it for a crash.
  void sign_off() const;

  // False once the store has been deleted.
  bool is_in_place() const;

 private:
  explicit ServerLock(Fd file) : file_(std::move(file)) {}

  Fd file_;
};

}  // namespace covey
