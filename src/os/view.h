#pragma once

// A private view of the machine: its own host name and mounts, over the host's files. It needs no
// root where user namespaces are allowed, and it leaves nothing on the host.

#include <optional>
#include <string>
#include <vector>

namespace covey {

struct Mount {
  std::string source;
  std::string target;
  bool read_only = false;
};

struct View {
  std::string hostname;  // Empty: the host's.
  std::string stage;     // Any directory of the host. It is only borrowed as a mount point.
  std::vector<Mount> mounts;
};

// For this process and what it starts. It must have one thread. Throws Error.
//
// A mount point that does not exist is not made on the host. The directory that would hold it is
// replaced by one in memory with the same entries, so new entries directly in it are not kept.
void enter_view(const View& view);

// Why this process could not enter a view, or nothing if it can.
std::optional<std::string> why_views_are_forbidden();

}  // namespace covey
