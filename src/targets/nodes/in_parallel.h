#pragma once

#include <functional>

#include "base/text.h"

namespace covey {

// Calls `work` with each number below `count`, many at once. Returns for each what it threw, or
// nothing.
Strings in_parallel(size_t count, const std::function<void(size_t)>& work);

// Throws one Error with the first few of those problems, if there are any.
void throw_any(Strings problems);

}  // namespace covey
