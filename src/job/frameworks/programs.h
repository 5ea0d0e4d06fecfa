#pragma once

// What can be told from the text of a command.

#include <string>

#include "job/spec/job.h"

namespace covey {

// The interpreter that the command names, or else `python3`.
std::string python_of(const Command& command);
std::optional<std::string> python_named_in(const Command& command);

// A program from the same environment as the command's: beside it if that is given by its path.
std::string tool_beside(const Command& command, const std::string& tool);

// The launcher with which the command starts a replica's processes itself, or nothing. The probe
// meets the others as they run, so this only spares the copies of what comes before them.
std::string launcher_of(const Command& command);
inline bool is_launcher(const Command& command) { return !launcher_of(command).empty(); }

}  // namespace covey
