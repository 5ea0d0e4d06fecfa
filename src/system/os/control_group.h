#pragma once

// Limits on memory and CPU, through control groups of either version below this process's own.

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"
#include "system/os/fd.h"

namespace covey {

// The directories, from this process's own upward, that may hold limits of `controller`.
Strings cgroup_directories(const std::string& controller);

// How many processes of this process's own group the kernel has killed for lack of memory.
int64_t own_memory_kills();

// Where new groups go. A directory is empty if that resource cannot be limited.
struct GroupParents {
  std::string memory;
  std::string cpu;
};

// Under version 2 a group with processes cannot limit its children, so this may move the caller
// into a child of its own.
GroupParents claim_control_groups();

class ControlGroup {
 public:
  ControlGroup() = default;
  // Zero is no limit. It keeps working after the process has given up root. Throws Error.
  ControlGroup(const GroupParents& parents, const std::string& name, int64_t cpu_millis,
               int64_t memory_bytes);

  bool add(pid_t pid) const;
  int64_t memory_kills() const;

 private:
  std::vector<Fd> members_;
  Fd memory_events_;
};

// Those named `prefix` and a number, from 0 up. False if one still has processes.
bool remove_control_groups(const GroupParents& parents, const std::string& prefix);

}  // namespace covey
