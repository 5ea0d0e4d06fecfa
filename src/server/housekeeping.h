#pragma once

#include "server/api.h"

namespace covey {

// Removes jobs past the retention, and snapshots and receipts that nobody needs. Never returns.
[[noreturn]] void keep_house(const Service& service);

}  // namespace covey
