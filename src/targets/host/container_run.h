#pragma once

// A container from its start to its removal, in a process of Covey's between the agent and the
// engine. What the container wrote goes into its KEPT directory before it is removed, and the next
// container with that directory starts with those files. One whose files cannot be saved stays.

#include "base/text.h"

namespace covey {

inline constexpr const char* kRunContainerCommand = "__run-container";
inline constexpr const char* kEndContainersCommand = "__end-containers";

// `words` are ENGINE NAME KEPT, and then the arguments for the engine's `run`. Passes signals on,
// and returns the program's exit code. Throws Error.
int run_container(const Strings& words);

// For containers whose run_container was killed. `words` are ENGINE, and NAME KEPT for each.
int end_containers(const Strings& words);

}  // namespace covey
