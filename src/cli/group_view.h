#pragma once

// How a pipeline or a sweep is put to a person. A group is the JSON of its `status`.

#include <string>

#include "base/json_fwd.h"

namespace covey {

// `most` limits a sweep's rows.
std::string format_group_members(const Json& group, bool colour, size_t most);

// What follows its closing message: the best trial, or how to go on.
std::string group_advice(const Json& group);

// Whether all of its jobs were stored with it, and it is nothing but their sum.
bool is_plain_grid(const Json& group);

}  // namespace covey
