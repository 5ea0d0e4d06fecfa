#pragma once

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

// "2 CPUs, 4Gi of memory and 1 GPU", without what is zero or boundless. "nothing" if all of it is.
std::string describe(const Amount& amount);

}  // namespace covey
