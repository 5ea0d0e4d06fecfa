#pragma once

#include <vector>

#include "spec/job.h"

namespace covey {

// The words of each program that a command runs, with the scripts inside `sh -c` opened up.
std::vector<Strings> programs_of(const Command& command);

// True for the command of a worker that only waits for a launcher to log in: sshd, with the usual
// preparations around it.
bool only_runs_sshd(const Command& command);

std::string_view base_name(std::string_view path);
bool is_among(std::string_view word, std::initializer_list<std::string_view> words);

}  // namespace covey
