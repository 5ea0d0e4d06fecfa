#pragma once

#include <cstdint>
#include <string_view>
#include "base/enum_names.h"

namespace covey {

// The two static programs that run in any image. The build embeds them.
enum class StaticProgram : uint8_t { kAgent, kSupervisor };
constexpr auto names_of(StaticProgram) { return enum_names("agent", "supervisor"); }

std::string_view bytes_of(StaticProgram program);

}  // namespace covey
