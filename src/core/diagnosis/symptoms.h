#pragma once

// What a process's last words say of why it failed.

#include <optional>
#include <string>
#include <string_view>

#include "core/lifecycle/failure.h"

namespace covey {

// An exception that nothing caught.
struct Raised {
  std::string type;
  std::string traceback;
};

// The traceback with which Python's output ends, if it does.
std::optional<Raised> traceback_in(std::string_view output);

// Refines a failure that has its exit status and last lines: its cause, symptom and guilt.
void diagnose(Failure& failure, const std::optional<Raised>& raised);

// What to do about it.
std::string advice_on(const Failure& failure);

}  // namespace covey
