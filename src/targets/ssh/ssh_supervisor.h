#pragma once

#include "base/text.h"

namespace covey {

// The command, as in remote/far_start.h, that supervises a job on the first of its hosts.
inline constexpr const char* kSshCommand = "__ssh-job";
int supervise_on_host(const Strings& words);

}  // namespace covey
