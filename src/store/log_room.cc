#include "store/log_room.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "os/file.h"
#include "os/user.h"
#include "store/journal.h"
#include "store/log_cut.h"

namespace covey {
namespace {

// Cuts the logs to about half of `taken`, with their owner's rights. Returns what they take then.
uint64_t halve_logs(const JobDir& dir, const DiskSpace& disk, uint64_t taken) {
  struct stat folder{};
  if (lstat(dir.logs().c_str(), &folder) != 0) return taken;
  const FileIdentity identity(folder.st_uid, folder.st_gid);
  const Fd gaps = try_open(dir.logs() + "/" + kGapsFile, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  // Another job that has just ended may be at it.
  if (!gaps || flock(gaps.get(), LOCK_EX | LOCK_NB) != 0) return taken;
  GapRecord record = read_gap_record(gaps);
  cut_logs(dir, kept_of_each_end(disk, taken * kLogShareDivisor / 4), gaps, record);
  return room_taken_by_logs(dir);
}

}  // namespace

uint64_t small_log_size(const DiskSpace& disk) {
  return std::clamp(disk.size / 256, kLeastLogLimit, uint64_t{16} << 20U);
}

uint64_t log_limit(const DiskSpace& disk, uint64_t taken) {
  return std::max(small_log_size(disk), (disk.free + taken) / kLogShareDivisor);
}

uint64_t kept_of_each_end(const DiskSpace& disk, uint64_t limit) {
  return std::clamp(limit / 16, small_log_size(disk) / 8, uint64_t{16} << 20U);
}

void limit_ended_logs(const std::string& jobs) {
  const std::optional<DiskSpace> disk = disk_space(jobs);
  if (!disk) return;
  std::multimap<uint64_t, JobDir, std::greater<>> by_size;
  uint64_t total = 0;
  for (const std::string& id : list_directory(jobs)) {
    const JobDir dir{jobs + "/" + id};
    if (!exists(dir.logs() + "/" + kGapsFile) || !journal_is_complete(dir)) continue;
    total += by_size.emplace(room_taken_by_logs(dir), dir)->first;
  }
  const uint64_t share = log_limit(*disk, total);
  while (total > share && !by_size.empty() && by_size.begin()->first > small_log_size(*disk)) {
    auto largest = by_size.extract(by_size.begin());
    const uint64_t left = halve_logs(largest.mapped(), *disk, largest.key());
    total -= largest.key();
    // The others do not pay for one that cannot shrink.
    if (left >= largest.key()) continue;
    total += left;
    by_size.emplace(left, std::move(largest.mapped()));
  }
}

}  // namespace covey
