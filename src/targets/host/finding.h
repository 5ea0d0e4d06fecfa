#pragma once

// One line of `covey doctor`.

#include <cstdint>
#include <string>
#include "base/enum_names.h"

namespace covey {

// What is absent is merely not set up. What is broken is set up, and does not work.
enum class Health : uint8_t { kOk, kAbsent, kWarning, kBroken };
constexpr auto names_of(Health) { return enum_names("ok", "absent", "warning", "broken"); }

struct Finding {
  std::string topic;
  Health health = Health::kOk;
  std::string message;
  std::string advice;
};

}  // namespace covey
