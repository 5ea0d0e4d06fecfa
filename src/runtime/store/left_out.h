#pragma once

// What ignore rules left out of a job's snapshot, kept in order to explain a failure.

#include <optional>
#include <string>

#include "base/text.h"
#include "core/lifecycle/failure.h"
#include "runtime/job_dir.h"

namespace covey {

// A longer list is cut to its first paths.
inline constexpr size_t kMostLeftOut = 2000;

// `paths` are as in Inventory::ignored. A job can do without the note, so this does not fail.
void note_left_out(const JobDir& dir, Strings paths);

// What to do, if the process failed for want of one of those paths.
std::optional<std::string> advice_on_left_out(const JobDir& dir, const Failure& failure);

}  // namespace covey
