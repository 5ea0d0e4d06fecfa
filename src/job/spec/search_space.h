#pragma once

// The points of a sweep. Each depends only on the sweep and its number, so any can be made again.

#include <cstdint>

#include "job/spec/params.h"
#include "job/spec/workflow.h"

namespace covey {

// The number of combinations, or one more than the limit on a sweep. 0 if there is a range.
int64_t grid_size(const Sweep& sweep);
int64_t trial_count(const Sweep& sweep);

// In a grid the last parameter varies fastest. A random search of lists alone repeats no
// combination until it has had them all.
Params point_of(const Sweep& sweep, int64_t number);

// A few points that have both ends of each range, and the first values of each list.
std::vector<Params> corners_of(const Sweep& sweep);

// A value of a range as a program is given it: six digits are kept, and a decimal looks like one.
std::string range_value_text(const SweepParam& param, double value);

}  // namespace covey
