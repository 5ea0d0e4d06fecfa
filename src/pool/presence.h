#pragma once

// Which heads and workers this user runs on this machine. Each holds a lock on a file of its own,
// so one that was killed is not mistaken for another process with its id.

#include <sys/types.h>

#include <string>
#include <vector>

#include "pool/settings.h"
#include "system/http/tcp.h"
#include "system/os/fd.h"

namespace covey::pool {

class Presence {
 public:
  // Throws Error.
  explicit Presence(PoolSettings settings);
  ~Presence();

 private:
  std::string path_;
  Fd file_;
};

struct PoolProcess {
  pid_t pid = 0;
  PoolSettings settings;  // Without the key.
  std::string path;
};

std::vector<PoolProcess> pool_processes();

// A port alone is one on this machine. Throws Error.
HostPort pool_address(const std::string& text);
bool is_same_pool(const std::string& one, const std::string& other);

// Asks it to end, and waits until it has.
void end_process(const PoolProcess& process);

}  // namespace covey::pool
