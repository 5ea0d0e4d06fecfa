#pragma once

#include "job/spec/job.h"

namespace covey {

// What `original` says that `read_back`, the same job after a trip through another format, does
// not. Comparing the two, rather than asking the writer, also catches what the writer overlooks.
Strings find_losses(const Job& original, const Job& read_back, std::string_view format_name);

}  // namespace covey
