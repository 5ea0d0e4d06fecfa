#pragma once

#include <cstddef>
#include <cstdint>

namespace covey {

inline constexpr size_t kMaxSpecBytes = size_t{4} << 20U;
inline constexpr size_t kMaxNesting = 64;
inline constexpr size_t kMaxNodes = 100'000;
inline constexpr int64_t kMaxProcesses = 100'000;
inline constexpr int64_t kMaxSweepJobs = 100'000;
inline constexpr size_t kMaxSteps = 10'000;
inline constexpr unsigned kMaxJsonnetSeconds = 10;
inline constexpr size_t kMaxJsonnetBytes = size_t{1} << 30U;

// A few aliases or parameters can multiply one long string without adding many nodes.
inline constexpr size_t kMaxExpandedBytes = size_t{32} << 20U;

// Linux refuses to start a program that has a longer argument or variable.
inline constexpr size_t kMaxArgumentBytes = (size_t{128} << 10U) - 1;

}  // namespace covey
