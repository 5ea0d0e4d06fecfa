#pragma once

// Finding everything that a process started, including what left its group or session.

#include <sys/types.h>

#include <string>
#include <unordered_set>
#include <vector>

#include "base/time.h"

namespace covey {

// From now on, orphans among this process's descendants become its children and not init's.
void adopt_orphans();

struct Descendant {
  pid_t pid;
  pid_t group;
  Duration cpu_time;  // With that of the children that it has reaped.
  int64_t resident_bytes;
  pid_t parent;
  std::string name;
};

struct Ancestor {
  pid_t pid;
  std::string name;
};

// From the parent up, and short of this process.
std::vector<Ancestor> ancestors_of(pid_t pid);

// False for one that only waits to be reaped.
bool is_alive(pid_t pid);

// The living descendants of this process, without the subtrees of `spared`. As for kill(), a
// negative number there is a group.
std::vector<Descendant> descendants(const std::unordered_set<pid_t>& spared = {});

// The part of its resident size that is left once each shared page is divided among its users. 1 if
// that cannot be read.
double own_share_of_memory(pid_t pid);

// Whether the process has arranged to receive the signal, rather than die of it or ignore it.
bool awaits_signal(pid_t pid, int signal);

// Kills until none is left, so a process that forks meanwhile does not escape. Gives up after some
// seconds on one that is stuck in the kernel.
void kill_descendants(const std::unordered_set<pid_t>& spared = {});

// Kills this user's processes that were started with all of `entries` (NAME=value) in their
// environment.
void kill_processes_marked(const std::vector<std::string>& entries);

}  // namespace covey
