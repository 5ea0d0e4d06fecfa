#pragma once

#include <string_view>

#include "job/spec/job.h"

namespace covey {

// Where two jobs would answer a failure or a success differently, however each words it.
Strings find_rule_losses(const Job& original, const Job& read_back, std::string_view format_name);

}  // namespace covey
