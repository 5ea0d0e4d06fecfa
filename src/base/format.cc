#define FMT_HEADER_ONLY
#include "base/format.h"

#include <fmt/format.h>

namespace covey {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string format_size(int64_t bytes) {
  if (bytes < 1024) return format("{} bytes", bytes);
  auto amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; amount >= 1024; amount /= 1024) ++prefix;
  return format("{:.{}g} {}iB", amount, amount < 999.5 ? 3 : 4, *prefix);
}

}  // namespace covey
