#pragma once

#include <cstdint>
#include <map>
#include "runtime/job_dir.h"

namespace covey {

// A writer that is killed may leave a piece in its file and not in the index, or half a line of the
// index. This cuts both off, so that each file's size says how much of its stream is stored.
void repair_logs(const JobDir& dir);

// Those sizes, by log_file_of().
using StreamSizes = std::map<std::string, uint64_t>;
StreamSizes stream_sizes(const JobDir& dir);

}  // namespace covey
