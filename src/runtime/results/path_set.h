#pragma once

// Paths in a file or from git, each with a NUL behind it.

#include <set>
#include <string>
#include <string_view>

namespace covey {

using PathSet = std::set<std::string>;

PathSet paths_in(std::string_view listing);

// Empty if there is no such file.
PathSet load_paths(const std::string& file);
// Throws Error.
void save_paths(const std::string& file, const PathSet& paths);

}  // namespace covey
