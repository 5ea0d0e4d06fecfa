#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>

namespace covey {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

// fmt::format, with fmt's implementation compiled once rather than in every file.
template <typename... Args>
std::string format(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_arguments(pattern, fmt::make_format_args(arguments...));
}

// Rounded for people: "812 bytes", "3.4 MiB".
std::string format_size(int64_t bytes);

}  // namespace covey
