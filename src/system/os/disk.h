#pragma once

// Room on a disk, and how to give some back.

#include <cstdint>
#include <optional>
#include <string>

namespace covey {

class Fd;

struct DiskSpace {
  uint64_t size = 0;
  uint64_t free = 0;
  bool has_inodes = true;
};
// Absent if the file system does not say.
std::optional<DiskSpace> disk_space(const std::string& path);
// False if the file system has so little room left that nothing new should be started on it.
bool has_room(const std::string& path);
// False on a network's file system, and on any other that is not known.
bool is_on_local_disk(const Fd& file);

// Gives the room of a file's bytes from `from` up to `to` back to the disk. The file keeps its
// size, and reads as zeros there. Descriptors from before may find it empty. Best effort.
void drop_range(const std::string& path, uint64_t from, uint64_t to);

// Waits until the names that lead to `path` are on the disk, as far as this user can read them.
void sync_directories_above(const std::string& path);

}  // namespace covey
