#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace covey {

using Duration = std::chrono::microseconds;
using Instant = std::chrono::sys_time<Duration>;

// `90`, `90s`, `1h30m`, `2d`, `250ms`, `1.5h`. At most 100 years.
std::optional<Duration> parse_duration(std::string_view text);

// Exact, in the form that parse_duration reads.
std::string format_duration(Duration duration);

// Rounded for people: `0.4s`, `12s`, `3m05s`, `2h10m`, `3d04h`.
std::string format_elapsed(Duration duration);

// RFC 3339 in UTC, with milliseconds.
std::string format_instant(Instant instant);

double to_seconds(Duration duration);

}  // namespace covey
