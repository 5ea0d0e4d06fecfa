#include "system/os/mount_point.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>

#include "system/os/disk.h"
#include "system/os/file.h"

namespace covey {
namespace {

bool has_mount_point_mode(const struct stat& info) {
  return (info.st_mode & (S_ISVTX | S_IWGRP | S_IWOTH)) == S_ISVTX &&
         (S_ISDIR(info.st_mode) || (S_ISREG(info.st_mode) && info.st_size == 0));
}

// Whether the lock is had, and is still on what `path` names.
bool lock_in_place(const Fd& file, const std::string& path, int operation) {
  struct stat held{};
  struct stat named{};
  // A file system without locks is not one that anything is removed from.
  return (flock(file.get(), operation) == 0 || errno != EWOULDBLOCK) &&
         fstat(file.get(), &held) == 0 && lstat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

// False if a part of the path was removed meanwhile.
bool try_to_hold(const std::filesystem::path& whole, bool is_directory, std::vector<Fd>& held) {
  std::filesystem::path path;
  for (const std::filesystem::path& name : whole) {
    path /= name;
    if (!exists(path)) {
      const int result = is_directory || path != whole
                             ? mkdir(path.c_str(), S_ISVTX | 0755)
                             : mknod(path.c_str(), S_IFREG | S_ISVTX | 0644, 0);
      if (result != 0 && errno == ENOENT) return false;
      if (result != 0 && errno != EEXIST) throw_errno("cannot create " + path.string());
    }
    if (!is_made_mount_point(path)) continue;
    Fd file = try_open(path, O_RDONLY);
    if (!file && errno == EACCES) continue;
    if (!file || !lock_in_place(file, path, LOCK_SH)) return false;
    held.push_back(std::move(file));
  }
  return exists(whole);
}

}  // namespace

bool is_made_mount_point(const std::string& path) {
  struct stat info{};
  return lstat(path.c_str(), &info) == 0 && has_mount_point_mode(info);
}

std::vector<Fd> hold_mount_point(const std::string& path, bool is_directory) {
  constexpr int kTries = 20;
  for (int tries = 0; tries < kTries; ++tries) {
    if (std::vector<Fd> held; try_to_hold(path, is_directory, held)) return held;
  }
  throw_errno("cannot create " + path);
}

void remove_mount_point(const std::string& path) {
  for (std::string step = path; step != parent_of(step); step = parent_of(step)) {
    struct stat info{};
    if (lstat(step.c_str(), &info) != 0) continue;
    if (!has_mount_point_mode(info) || info.st_uid != geteuid()) return;
    const Fd file = try_open(step, O_RDONLY | O_NOFOLLOW);
    // On a network's file system, another machine does not see the lock on a directory.
    if (!file || !is_on_local_disk(file) || !lock_in_place(file, step, LOCK_EX | LOCK_NB) ||
        std::remove(step.c_str()) != 0) {
      return;
    }
  }
}

}  // namespace covey
