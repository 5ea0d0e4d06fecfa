#pragma once

#include <string>

#include "base/time.h"
#include "system/os/process.h"

namespace covey {

struct Captured {
  ExitStatus status;
  std::string output;
  std::string errors;
};

struct CaptureLimits {
  Duration time;
  size_t output_bytes;
};

// Runs a program to its end with `input` on its standard input. Past a limit it is killed with its
// group, and this throws Error.
Captured capture(Program program, std::string_view input, CaptureLimits limits);

// The same for a program that may ask a person to sign in. It can use the terminal, what it writes
// on standard error shows at once, and `input` is its standard input, or -1. The limit on time
// holds only if there is no terminal. `errors` is empty if they went to one.
Captured capture_attended(Program program, int input, CaptureLimits limits);

// The lines that a short question to a program on PATH prints. Absent if it is missing or fails.
std::optional<Strings> ask_program(Strings argv);

}  // namespace covey
