#pragma once

#include <cstdint>

#include "base/enum_names.h"

namespace covey {

// Whose variables a framework's plugin sets: its `variables` option. Another system's variables
// replace the spec's own, as they do there.
enum class Dialect : uint8_t { kCovey, kKubeflow, kTrainer, kVolcano };
constexpr auto names_of(Dialect) { return enum_names("covey", "kubeflow", "trainer", "volcano"); }

}  // namespace covey
