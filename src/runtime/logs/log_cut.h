#pragma once

// Makes a job's logs smaller by dropping their middle.
//
// What is dropped becomes a hole in its file, so every offset and every position in the index keeps
// its meaning, for followers too. The gap is recorded first: a reader that meets zeros, or an early
// end, opens the files again and finds the record.

#include <cstdint>
#include <vector>

#include "runtime/job_dir.h"
#include "runtime/logs/log_gaps.h"

namespace covey {

// Of its end, no stream keeps less.
inline constexpr uint64_t kLeastKeptEnd = 4096;

// The size to which the largest of `sizes` must shrink for all to fit in `room`.
uint64_t fair_limit(std::vector<uint64_t> sizes, uint64_t room);

// The room that the logs take on the disk, with their index, metrics and side streams.
uint64_t room_taken_by_logs(const JobDir& dir);

// Keeps about `kept` bytes at each end, and as much again for the streams' own last output in
// between, of which the stream that printed most loses first. Metrics and measurements stay whole
// unless they are large themselves, and the processes' variables always do. `gaps` is the open file
// of `record`. Nobody may write to the logs meanwhile, or later through a descriptor from before.
void cut_logs(const JobDir& dir, uint64_t kept, const Fd& gaps, GapRecord& record);

}  // namespace covey
