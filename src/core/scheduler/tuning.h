#pragma once

// The scheduler's constants. docs/scheduling.md gives what they do to a real trace.

#include "base/time.h"

namespace covey::scheduling {

// How many lanes of each line a round looks at. It keeps the cost of a round flat.
inline constexpr int kLanesInView = 32;

// A job that has waited this long may reserve room under its ceiling, or end another's slice.
inline constexpr Duration kPatience = std::chrono::hours(1);

// A job that has run this long is a long runner. Those are few and use most of the time, so
// pausing one starts many that are short.
inline constexpr Duration kSlice = std::chrono::hours(8);

// With fewer jobs waiting than this, no slice ends: too few would gain by it.
inline constexpr int kBacklog = 10;

// A job that has waited this long in all goes ahead of fair share, and is never sliced again.
inline constexpr Duration kOverdueAfter = std::chrono::hours(32);

}  // namespace covey::scheduling
