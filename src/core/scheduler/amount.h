#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>

namespace covey {

// So much of each resource that the scheduler counts.
struct Amount {
  int64_t cpu_millis = 0;
  int64_t memory_bytes = 0;
  int64_t gpus = 0;

  bool operator==(const Amount&) const = default;
  Amount& operator+=(const Amount& other);
  Amount& operator-=(const Amount& other);
  bool fits_in(const Amount& room) const;
};

inline constexpr int64_t kNoCeiling = std::numeric_limits<int64_t>::max();
inline constexpr Amount kBoundless{kNoCeiling, kNoCeiling, kNoCeiling};

inline constexpr std::array kDimensions{&Amount::gpus, &Amount::cpu_millis, &Amount::memory_bytes};

inline Amount operator+(Amount a, const Amount& b) { return a += b; }
inline Amount operator-(Amount a, const Amount& b) { return a -= b; }
Amount operator*(Amount amount, int64_t count);

// These two work on each resource by itself.
Amount least(Amount a, const Amount& b);
Amount beyond(Amount amount, const Amount& room);  // What does not fit. Never negative.

// The largest fraction that `amount` is of any resource of `whole`.
double dominant_share(const Amount& amount, const Amount& whole);

// "2 CPUs, 4Gi of memory and 1 GPU", without what is zero or boundless. "nothing" if all of it is.
std::string describe(const Amount& amount);

}  // namespace covey
