#pragma once

#include "server/rest/api.h"

namespace covey {

// Removes jobs past the retention, and snapshots and receipts that nobody needs. Never returns.
[[noreturn]] void keep_house(const Service& service);

// Rids the job table's log of the secrets of jobs that have ended. Best effort.
void empty_log_before_stop(const std::string& home);

}  // namespace covey
