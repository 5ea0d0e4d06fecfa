#include "base/time.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "base/format.h"
#include "base/text.h"

namespace covey {
namespace {

using namespace std::chrono_literals;

struct Unit {
  std::string_view suffix;
  Duration length;
};
constexpr std::array<Unit, 6> kUnits{
    {{"d", 24h}, {"h", 1h}, {"m", 1min}, {"s", 1s}, {"ms", 1ms}, {"us", 1us}}};
constexpr Duration kLongest = 100 * 365 * 24h;

}  // namespace

std::optional<Duration> parse_duration(std::string_view text) {
  text = trim(text);
  if (text.empty()) return std::nullopt;
  double total = 0;
  for (bool first = true; !text.empty(); first = false) {
    const auto number = parse_decimal(take_while(text, "0123456789."));
    text = trim(text);
    std::string_view suffix = take_while(text, "dhmsu");
    text = trim(text);
    if (suffix.empty() && first && text.empty()) suffix = "s";
    const auto* unit = std::ranges::find(kUnits, suffix, &Unit::suffix);
    if (!number || unit == kUnits.end()) return std::nullopt;
    total += *number * static_cast<double>(unit->length.count());
  }
  if (total > static_cast<double>(kLongest.count())) return std::nullopt;
  return Duration(std::llround(total));
}

std::string format_duration(Duration duration) {
  std::string text;
  for (const Unit& unit : kUnits) {
    if (duration < unit.length) continue;
    text += format("{}{}", duration / unit.length, unit.suffix);
    duration %= unit.length;
  }
  return text.empty() ? "0s" : text;
}

std::string format_elapsed(Duration duration) {
  const auto seconds = duration / 1s;
  if (duration < 10s) return format("{:.1f}s", to_seconds(std::max(duration, Duration::zero())));
  if (duration < 1min) return format("{}s", seconds);
  if (duration < 1h) return format("{}m{:02}s", seconds / 60, seconds % 60);
  if (duration < 24h) return format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
  return format("{}d{:02}h", seconds / 86400, seconds / 3600 % 24);
}

std::string format_instant(Instant instant) {
  const std::time_t seconds = instant.time_since_epoch() / 1s;
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", utc.tm_year + 1900, utc.tm_mon + 1,
                utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                instant.time_since_epoch() / 1ms % 1000);
}

double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace covey
