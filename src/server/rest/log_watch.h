#pragma once

#include <string>

#include "server/queue/event_log.h"

namespace covey {

// Keeps the logs of ended jobs within their share of the disk, which the supervisor of one user's
// job cannot do for another's. It never returns.
[[noreturn]] void watch_ended_logs(const std::string& home, EventLog& events);

}  // namespace covey
