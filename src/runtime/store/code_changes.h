#pragma once

// Whether the user's own directory still has the code that a job ran in it.
//
// No file is copied or read when a job starts. So this goes by git for a tree that was clean, and
// otherwise by the files' times and by the names that were there.

#include <string>

#include "runtime/store/store.h"

namespace covey {

// As the job starts. It lists only so many folders that a start is not slowed, and passes over
// failures.
void note_code_names(const JobDir& dir, const std::string& directory);

// The files that have changed since the job began, and that no job seems to have written.
// Throws Error, like the next.
Strings changes_since(Store& store, const JobView& job, const std::string& directory);

// For a rerun that is about to start: the code and settings that have changed since it was checked.
Strings edits_while_waiting(const std::string& home, const JobRecord& rerun,
                            const std::string& directory);

}  // namespace covey
