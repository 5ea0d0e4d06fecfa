#include "job/spec/search_space.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "base/format.h"
#include "job/spec/limits.h"

namespace covey {
namespace {

// SplitMix64. The standard library's distributions differ from one release to the next.
uint64_t scrambled(uint64_t seed, uint64_t number) {
  uint64_t bits = seed + (number + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

// A permutation of the numbers below `size`: a Feistel network, applied until it lands among them.
uint64_t shuffled(uint64_t seed, uint64_t number, uint64_t size) {
  const auto half = static_cast<unsigned>(std::bit_width(size) + 1) / 2;
  const uint64_t mask = (uint64_t{1} << half) - 1;
  do {
    for (uint64_t round = 0; round < 8; ++round) {
      const uint64_t low = number & mask;
      number = (low << half) | ((number >> half) ^ (scrambled(scrambled(seed, round), low) & mask));
    }
  } while (number >= size);
  return number;
}

Params grid_point(const Sweep& sweep, uint64_t number) {
  Params point(sweep.params.size());
  for (size_t axis = point.size(); axis-- > 0;) {
    const SweepParam& param = sweep.params[axis];
    point[axis] = {param.name, param.values.at(number % param.values.size())};
    number /= param.values.size();
  }
  return point;
}

// `share` is at least 0 and below 1.
std::string value_at(const SweepParam& param, double share) {
  switch (param.kind) {
    case SweepParam::Kind::kList:
      return param.values.at(static_cast<size_t>(share * static_cast<double>(param.values.size())));
    case SweepParam::Kind::kInteger:
      return range_value_text(param, param.low + std::floor(share * (param.high - param.low + 1)));
    case SweepParam::Kind::kLog:
      return range_value_text(
          param, std::exp(std::lerp(std::log(param.low), std::log(param.high), share)));
    default:
      return range_value_text(param, std::lerp(param.low, param.high, share));
  }
}

}  // namespace

int64_t grid_size(const Sweep& sweep) {
  int64_t size = 1;
  for (const SweepParam& param : sweep.params)
    size = std::min(size * std::ssize(param.values), kMaxSweepJobs + 1);
  return size;
}

int64_t trial_count(const Sweep& sweep) {
  if (sweep.method != SearchMethod::kGrid) return sweep.trials;
  return sweep.trials > 0 ? std::min<int64_t>(sweep.trials, grid_size(sweep)) : grid_size(sweep);
}

Params point_of(const Sweep& sweep, int64_t number) {
  const auto index = static_cast<uint64_t>(number);
  if (sweep.method == SearchMethod::kGrid) return grid_point(sweep, index);
  const uint64_t seed = scrambled(static_cast<uint64_t>(sweep.seed.value_or(0)), 0);
  if (const auto size = static_cast<uint64_t>(grid_size(sweep)); size > 0 && size <= kMaxSweepJobs)
    return grid_point(sweep, shuffled(seed + index / size, index % size, size));
  Params point;
  for (const SweepParam& param : sweep.params) {
    const uint64_t bits = scrambled(scrambled(seed, index), point.size());
    point.emplace_back(param.name,
                       value_at(param, std::ldexp(static_cast<double>(bits >> 11U), -53)));
  }
  return point;
}

std::vector<Params> corners_of(const Sweep& sweep) {
  constexpr size_t kMostCorners = 16;
  size_t count = 3;
  for (const SweepParam& param : sweep.params) count = std::max(count, param.values.size());
  std::vector<Params> corners(std::min(count, kMostCorners));
  for (size_t index = 0; index < corners.size(); ++index) {
    for (const SweepParam& param : sweep.params) {
      // One in between is no whole number, even if both ends are.
      const std::string value = !param.values.empty() ? param.values[index % param.values.size()]
                                : index < 2
                                    ? range_value_text(param, index == 0 ? param.low : param.high)
                                    : value_at(param, std::numbers::inv_pi);
      corners[index].emplace_back(param.name, value);
    }
  }
  return corners;
}

std::string range_value_text(const SweepParam& param, double value) {
  value = std::clamp(value, param.low, param.high);
  if (param.kind == SweepParam::Kind::kInteger) return std::to_string(std::llround(value));
  const double rounded = parse_decimal(format("{:.6g}", value)).value_or(value);
  const bool is_narrow = param.high - param.low < std::abs(value) / 100;
  std::string text =
      format("{}", is_narrow || rounded < param.low || rounded > param.high ? value : rounded);
  if (!contains(text, ".")) text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

}  // namespace covey
