#pragma once

#include <optional>
#include <string>

#include "base/text.h"

namespace covey {

// The one of `left_out` that a process's last `lines` miss, as a file or as a Python module. Those
// are paths from a snapshot's root, with a slash after a directory. `roots` are the endings of the
// absolute paths at which the process may have seen that root, like "/abc123/code/".
std::optional<std::string> find_missed_path(const Strings& lines, const Strings& left_out,
                                            const Strings& roots);

}  // namespace covey
