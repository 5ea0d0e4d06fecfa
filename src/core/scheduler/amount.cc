#include "core/scheduler/amount.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace covey {
namespace {

// To three decimal places, without trailing zeros.
std::string short_decimal(double value) {
  std::string text = format("{:.3f}", value);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

std::string describe_memory(int64_t bytes) {
  auto size = static_cast<double>(bytes);
  std::string_view unit = " bytes";
  for (const std::string_view larger : {"Ki", "Mi", "Gi", "Ti"}) {
    if (size < 1024) break;
    size /= 1024;
    unit = larger;
  }
  return format("{}{} of memory", short_decimal(size), unit);
}

}  // namespace

// Sums and products stop at kNoCeiling, so that an absurd request is too large and not negative.
Amount& Amount::operator+=(const Amount& other) {
  for (const auto of : kDimensions) {
    if (__builtin_add_overflow(this->*of, other.*of, &(this->*of))) this->*of = kNoCeiling;
  }
  return *this;
}

Amount operator*(Amount amount, int64_t count) {
  for (const auto of : kDimensions) {
    if (__builtin_mul_overflow(amount.*of, count, &(amount.*of))) amount.*of = kNoCeiling;
  }
  return amount;
}

Amount& Amount::operator-=(const Amount& other) {
  for (const auto of : kDimensions) this->*of -= other.*of;
  return *this;
}

bool Amount::fits_in(const Amount& room) const {
  return gpus <= room.gpus && cpu_millis <= room.cpu_millis && memory_bytes <= room.memory_bytes;
}

Amount least(Amount a, const Amount& b) {
  for (const auto of : kDimensions) a.*of = std::min(a.*of, b.*of);
  return a;
}

Amount beyond(Amount amount, const Amount& room) {
  for (const auto of : kDimensions) {
    amount.*of = std::max<int64_t>(0, amount.*of - std::max<int64_t>(0, room.*of));
  }
  return amount;
}

double dominant_share(const Amount& amount, const Amount& whole) {
  double share = 0;
  for (const auto of : kDimensions) {
    if (whole.*of <= 0) continue;
    share = std::max(share, static_cast<double>(amount.*of) / static_cast<double>(whole.*of));
  }
  return share;
}

std::string describe(const Amount& amount) {
  const auto stated = [](int64_t value) { return value > 0 && value != kNoCeiling; };
  Strings pieces;
  if (stated(amount.cpu_millis)) {
    pieces.push_back(format("{} CPU{}",
                            short_decimal(static_cast<double>(amount.cpu_millis) / 1000),
                            amount.cpu_millis == 1000 ? "" : "s"));
  }
  if (stated(amount.memory_bytes)) pieces.push_back(describe_memory(amount.memory_bytes));
  if (stated(amount.gpus)) pieces.push_back(counted(amount.gpus, "GPU"));
  if (pieces.empty()) return "nothing";
  const std::string last = pieces.back();
  pieces.pop_back();
  return pieces.empty() ? last : format("{} and {}", join(pieces, ", "), last);
}

}  // namespace covey
