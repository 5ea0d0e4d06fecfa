#include "system/os/disk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <algorithm>
#include <array>

#include <algorithm>
#include <cstdio>

#include "system/os/file.h"

namespace covey {
namespace {

bool copy_in_place(const Fd& source, const Fd& target, uint64_t from, uint64_t to) {
  if (lseek(target.get(), static_cast<off_t>(from), SEEK_SET) < 0) return false;
  for (std::string block; from < to; from += block.size()) {
    read_at(source.get(), from, std::min<uint64_t>(to - from, 1U << 20U), block);
    if (block.empty() || !write_all(target.get(), block)) return false;
  }
  return true;
}

}  // namespace

std::optional<DiskSpace> disk_space(const std::string& path) {
  struct statvfs disk{};
  if (statvfs(path.c_str(), &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return DiskSpace{disk.f_blocks * disk.f_frsize, disk.f_bavail * disk.f_frsize,
                   disk.f_files == 0 || disk.f_favail > 100};
}

bool is_on_local_disk(const Fd& file) {
  constexpr int64_t kZfsMagic = 0x2fc12fc1;
  constexpr std::array<int64_t, 7> kLocal{EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                          F2FS_SUPER_MAGIC,     TMPFS_MAGIC,     kZfsMagic,
                                          OVERLAYFS_SUPER_MAGIC};
  struct statfs disk{};
  return fstatfs(file.get(), &disk) == 0 && std::ranges::count(kLocal, disk.f_type) > 0;
}

bool has_room(const std::string& path) {
  constexpr uint64_t kEnough = uint64_t{64} << 20U;
  const std::optional<DiskSpace> disk = disk_space(path);
  return !disk || (disk->has_inodes && disk->free >= std::min(kEnough, disk->size / 10));
}

void drop_range(const std::string& path, uint64_t from, uint64_t to) {
  const Fd file = from < to ? try_open(path, O_RDWR | O_NOFOLLOW | O_NONBLOCK) : Fd();
  if (!file || fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                         static_cast<off_t>(from), static_cast<off_t>(to - from)) == 0) {
    return;
  }
  // NFS before 4.2, the usual home of a Slurm spool, cannot make holes but can leave them.
  const std::string draft = path + ".tmp";
  const uint64_t size = file_size(file.get());
  const Fd copy = try_open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK);
  const bool is_replaced = copy && copy_in_place(file, copy, 0, from) &&
                           copy_in_place(file, copy, to, size) &&
                           ftruncate(copy.get(), static_cast<off_t>(size)) == 0 &&
                           fdatasync(copy.get()) == 0 && rename(draft.c_str(), path.c_str()) == 0;
  // Emptied, since a reader that has it open would hold on to its room.
  if (!is_replaced || ftruncate(file.get(), 0) != 0) unlink(draft.c_str());
}

void sync_directories_above(const std::string& path) {
  const std::string parent = parent_of(path);
  if (parent.empty() || parent == path) return;
  if (const Fd directory = try_open(parent, O_RDONLY)) fsync(directory.get());
  sync_directories_above(parent);
}

}  // namespace covey
