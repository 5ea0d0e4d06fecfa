#pragma once

#include <string>
#include <string_view>

#include "job/spec/diagnostics.h"
#include "job/spec/job.h"

namespace covey {

// Checks what must hold across fields, whatever the job's format, framework and target.
void validate(const Job& job, Diagnostics& diagnostics);

void check_env(const Env& env, Diagnostics& diagnostics);

// The variables that Covey itself gives every process, which a spec may not set.
bool is_reserved_variable(std::string_view name);

bool is_variable_name(std::string_view name);

// A job name made from any text, such as a file's name.
std::string name_from(std::string_view text);

}  // namespace covey
