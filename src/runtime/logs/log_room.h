#pragma once

// How much of a disk logs may take.
//
// The logs of a store's running jobs share a sixteenth of the room that there would be without
// them, and those of its ended jobs share another. So whoever fills the disk, the largest logs give
// way first, and long before a checkpoint finds it full.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/job_dir.h"
#include "system/os/disk.h"
#include "system/os/fd.h"

namespace covey {

inline constexpr uint64_t kLogShareDivisor = 16;
// Smaller logs are neither counted nor cut.
inline constexpr uint64_t kLeastLogLimit = uint64_t{64} << 10U;

// The running jobs' share however full the disk is.
uint64_t least_log_share(const DiskSpace& disk);

// What is kept of the start, and of the end, of logs that pass `limit`.
uint64_t kept_of_each_end(uint64_t limit);

// A running job's part of the share.
//
// Each job holds a read lock on a range of the store's `log-room` file that is as long as its logs
// are large. So jobs of different users know each other's sizes, and a killed job's claim vanishes.
class LogClaim {
 public:
  explicit LogClaim(const JobDir& dir);

  // Tells the other jobs what these logs take, and returns what they may take.
  uint64_t limit(const DiskSpace& disk, uint64_t taken);

 private:
  std::vector<uint64_t> other_claims() const;

  std::optional<std::string> home_;
  Fd file_;
  uint64_t start_ = 0;
};

// A server calls this first, since other users' jobs cannot make the file.
Fd open_log_room(const std::string& home);

// Cuts the largest logs of a store's ended jobs, until they are within their share. It leaves alone
// those that this user cannot change, and those with no `logs/gaps`.
void limit_ended_logs(const std::string& home);

// The same for a job that has just ended. That looks at every job, so it is put off until enough
// logs have been added.
void add_ended_logs(const JobDir& dir);

}  // namespace covey
