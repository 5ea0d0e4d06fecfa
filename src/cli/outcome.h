#pragma once

// How a job's state is put to a person.

#include <string>

#include "store/report.h"

namespace covey {

std::string styled_phase(Phase phase, bool colour);

// The failed process's last lines, indented, under a heading. Empty if there are none.
std::string format_last_lines(const Failure& failure);

// What `run`, `attach` and `wait` say at the end, on standard error.
std::string closing_message(const JobView& job, bool colour);

int exit_code_for(const JobView& job);

}  // namespace covey
