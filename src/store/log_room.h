#pragma once

// How much of a disk logs may take.
//
// A running job's logs get a sixteenth of the room that there would be without them, and those of
// all jobs that have ended get another. So whoever fills the disk, the largest logs give way first,
// and long before a checkpoint finds it full. Small logs are never cut.

#include <cstdint>
#include <string>

#include "os/disk.h"

namespace covey {

inline constexpr uint64_t kLogShareDivisor = 16;
// No disk is so small that logs of this size are cut.
inline constexpr uint64_t kLeastLogLimit = uint64_t{512} << 10U;

// The size up to which logs stay whole however full the disk is.
uint64_t small_log_size(const DiskSpace& disk);

// For logs that take `taken` now.
uint64_t log_limit(const DiskSpace& disk, uint64_t taken);

// What is kept of the start, and of the end, of logs that pass `limit`.
uint64_t kept_of_each_end(const DiskSpace& disk, uint64_t limit);

// Cuts the largest logs of the ended jobs in a store's `jobs` directory, until they are within
// their share. It leaves alone those that this user cannot change, and those with no `logs/gaps`.
void limit_ended_logs(const std::string& jobs);

}  // namespace covey
