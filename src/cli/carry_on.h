#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"

namespace covey {

// The shell line that starts a job again from its own files: `covey VERB` with the arguments that
// it was given, and `--output` with kIdToCome for the job. Empty if the job came on standard input.
std::string carry_on_line(std::string_view verb, const std::vector<Argument>& arguments,
                          const Strings& command);

}  // namespace covey
