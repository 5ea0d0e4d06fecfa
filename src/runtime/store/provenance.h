#pragma once

// What a job ran: its command, the commit of its code, and its Python.

#include <optional>
#include <string>

#include "base/json_fwd.h"
#include "runtime/store/report.h"

namespace covey {

// Dirty means that a tracked file differs from the commit, or that git does not know a file of
// code. Absent outside of a repository, and if git is missing or slow.
std::optional<GitState> look_at_git(const std::string& directory);

// For a job whose record was written before that was known. Failures are passed over.
void note_git_state(const JobDir& dir, const std::string& directory);
std::optional<GitState> git_state_of(const JobView& job);

Json provenance_json(const JobView& job);

// Whether a file is code or settings, going by its name.
bool looks_like_code(std::string_view path, bool with_settings);

// Of the directory that git is run in. Absent if git fails.
std::optional<std::string> ask_git(const std::string& directory, Strings words);

}  // namespace covey
