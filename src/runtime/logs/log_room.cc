#include "runtime/logs/log_room.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "base/format.h"
#include "runtime/journal/journal.h"
#include "runtime/logs/log_cut.h"
#include "system/os/file.h"
#include "system/os/user.h"

namespace covey {
namespace {

constexpr const char* kLogRoomFile = "/log-room";
constexpr uint64_t kLeastShareDivisor = 256;
constexpr uint64_t kLeastShare = uint64_t{512} << 10U;
// A byte of a claim stands for this many of logs.
constexpr uint64_t kClaimUnit = 1024;
constexpr uint64_t kLongestClaim = uint64_t{1} << 32U;
constexpr uint64_t kClaimPlaces = uint64_t{1} << 30U;
constexpr size_t kMostClaims = 4096;

// A spool, or a supervisor's pod, has no other jobs beside it.
std::optional<std::string> home_of_logs(const JobDir& dir) {
  const std::string jobs = parent_of(dir.path);
  return jobs.ends_with("/jobs") ? std::optional(parent_of(jobs)) : std::nullopt;
}

struct flock range_lock(int16_t type, uint64_t from, uint64_t to) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(from);
  lock.l_len = static_cast<off_t>(to - from);
  return lock;
}

// Cuts the logs to about half of `taken`, with their owner's rights. Returns what they take then.
uint64_t halve_logs(const JobDir& dir, uint64_t taken) {
  struct stat folder{};
  if (lstat(dir.logs().c_str(), &folder) != 0) return taken;
  const FileIdentity identity(folder.st_uid, folder.st_gid);
  const Fd gaps = try_open(dir.logs() + "/" + kGapsFile, O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  // Another job that has just ended may be at it.
  if (!gaps || flock(gaps.get(), LOCK_EX | LOCK_NB) != 0) return taken;
  GapRecord record = read_gap_record(gaps);
  // Much of `taken` may be what no cut gives back.
  for (uint64_t limit = 2 * taken;; limit /= 2) {
    const uint64_t kept = kept_of_each_end(limit);
    cut_logs(dir, kept, gaps, record);
    const uint64_t left = room_taken_by_logs(dir);
    if (left < taken || kept == kLeastKeptEnd) return left;
  }
}

}  // namespace

uint64_t least_log_share(const DiskSpace& disk) {
  return std::clamp(disk.size / kLeastShareDivisor, kLeastShare, uint64_t{16} << 20U);
}

uint64_t kept_of_each_end(uint64_t limit) {
  // A cut keeps three times this, so it leaves a quarter of the limit.
  return std::clamp(limit / 12, kLeastKeptEnd, uint64_t{16} << 20U);
}

Fd open_log_room(const std::string& home) {
  const std::string path = home + kLogRoomFile;
  if (const Fd made = try_open(path, O_WRONLY | O_CREAT | O_EXCL)) fchmod(made.get(), 0644);
  return try_open(path, O_RDONLY);
}

LogClaim::LogClaim(const JobDir& dir) : home_(home_of_logs(dir)) {}

uint64_t LogClaim::limit(const DiskSpace& disk, uint64_t taken) {
  if (home_ && !file_) {
    file_ = open_log_room(*home_);
    start_ = std::random_device()() % kClaimPlaces * kLongestClaim;
  }
  const auto share = [&](uint64_t total) {
    return std::max(least_log_share(disk), (disk.free + total) / kLogShareDivisor);
  };
  if (!file_) return share(taken);
  const uint64_t end = start_ + std::clamp<uint64_t>(taken / kClaimUnit, 1, kLongestClaim - 1);
  for (struct flock lock :
       {range_lock(F_RDLCK, start_, end), range_lock(F_UNLCK, end, start_ + kLongestClaim)}) {
    fcntl(file_.get(), F_OFD_SETLK, &lock);
  }
  // On a roomy disk, nobody needs to ask.
  if (taken < share(taken) / kMostClaims) return share(taken);
  std::vector<uint64_t> sizes = other_claims();
  const uint64_t room = share(std::accumulate(sizes.begin(), sizes.end(), taken));
  sizes.push_back(room);
  return std::max(kLeastLogLimit, fair_limit(std::move(sizes), room));
}

std::vector<uint64_t> LogClaim::other_claims() const {
  std::vector<uint64_t> sizes;
  std::vector<std::pair<uint64_t, uint64_t>> unsearched{{0, kClaimPlaces * kLongestClaim}};
  while (!unsearched.empty() && sizes.size() < kMostClaims) {
    const auto [from, to] = unsearched.back();
    unsearched.pop_back();
    // The kernel names any one lock in a range, but for our own.
    struct flock lock = range_lock(F_WRLCK, from, to);
    if (from >= to || fcntl(file_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
      continue;
    const auto start = static_cast<uint64_t>(lock.l_start);
    const auto length = static_cast<uint64_t>(lock.l_len);
    if (length == 0 || length >= kLongestClaim) continue;
    sizes.push_back(length * kClaimUnit);
    unsearched.emplace_back(from, start);
    unsearched.emplace_back(start + length, to);
  }
  return sizes;
}

void limit_ended_logs(const std::string& home) {
  const std::string jobs = home + "/jobs";
  const std::optional<DiskSpace> disk = disk_space(jobs);
  if (!disk) return;
  std::multimap<uint64_t, JobDir, std::greater<>> by_size;
  uint64_t total = 0;
  for (const std::string& id : list_directory(jobs)) {
    const JobDir dir{jobs + "/" + id};
    if (!exists(dir.logs() + "/" + kGapsFile) || !journal_is_complete(dir)) continue;
    if (const uint64_t taken = room_taken_by_logs(dir); taken >= kLeastLogLimit)
      total += by_size.emplace(taken, dir)->first;
  }
  // A disk that is full for a moment must not cost every job's logs.
  const uint64_t share = std::max(
      {kLeastShare, disk->size / kLeastShareDivisor, (disk->free + total) / kLogShareDivisor});
  while (total > share && !by_size.empty()) {
    auto largest = by_size.extract(by_size.begin());
    const uint64_t left = halve_logs(largest.mapped(), largest.key());
    total -= largest.key();
    // The others do not pay for one that cannot shrink.
    if (left >= largest.key() || left < kLeastLogLimit) continue;
    total += left;
    by_size.emplace(left, std::move(largest.mapped()));
  }
}

void add_ended_logs(const JobDir& dir) {
  const std::optional<std::string> home = home_of_logs(dir);
  const std::optional<DiskSpace> disk = disk_space(dir.path);
  if (!home || !disk) return;
  // The file's text is how much has been added since the last look.
  const Fd file = try_open(*home + kLogRoomFile, O_RDWR);
  const std::string before = file ? read_all(file.get(), 32) : "";
  const uint64_t added =
      static_cast<uint64_t>(parse_integer(trim(before)).value_or(0)) + room_taken_by_logs(dir);
  const bool is_due = added >= least_log_share(*disk);
  const std::string text = format("{:<20}\n", is_due ? 0 : added);
  const bool is_noted = file && pwrite(file.get(), text.data(), text.size(), 0) > 0;
  if (is_due || !is_noted) limit_ended_logs(*home);
}

}  // namespace covey
