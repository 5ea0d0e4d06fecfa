#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/text.h"

namespace covey {

// Processes whose main threads are at the same place.
struct StackGroup {
  int count = 0;
  Strings who;        // The first few.
  std::string where;  // "in dist.all_reduce", "stopped by a signal".
  Strings frames;     // Innermost first, as "train.py:12 in main".
  std::string code;   // The line that the user's own code is at.
  bool is_odd = false;
};

void to_json(Json& json, const StackGroup& value);
void from_json(const Json& json, StackGroup& value);

}  // namespace covey
