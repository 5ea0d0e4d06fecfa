#pragma once

#include <optional>
#include <vector>

#include "job/spec/job.h"

namespace covey {

// The words before a `sh -c`, such as `tini --` or `mpirun -n 2`.
enum class Wrappers : bool { kDropped, kKept };

// The words of each program that a command runs, with the scripts inside `sh -c` opened up.
std::vector<Strings> programs_of(const Command& command, Wrappers wrappers = Wrappers::kDropped);

// The script in the words that Command::to_argv() gives for the default shell, if these are such.
std::optional<std::string_view> strict_script_in(const Strings& words);

// Whether the script has any way of saying that a failure is to be survived.
bool may_handle_failures(std::string_view script);

// True for the command of a worker that only waits for a launcher to log in: sshd, with the usual
// preparations around it.
bool only_runs_sshd(const Command& command);

std::string_view base_name(std::string_view path);
bool is_among(std::string_view word, std::initializer_list<std::string_view> words);

}  // namespace covey
