#pragma once

// A private view of the machine: its own host name and mounts, over the host's files. It needs no
// root where user namespaces are allowed.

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
// A missing mount point is made on the disk, so that what is written beside it gets there too. If
// its directory is the system's or cannot be written in, that is replaced by a read-only one with
// the same entries.
void enter_view(const View& view);

// From outside the view, once its processes have ended. Those that other views use stay.
void remove_mount_points(const std::vector<Mount>& mounts);

// Why this process could not enter a view, or nothing if it can.
std::optional<std::string> why_views_are_forbidden();

}  // namespace covey
