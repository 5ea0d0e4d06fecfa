#pragma once

// A supervisor's side of the spool, on a thread of its own.

#include <thread>

#include "system/os/fd.h"
#include "targets/nodes/spool.h"

namespace covey {

// Passes the deputy's requests to the client socket `supervisor`, and gets the logs written out to
// where the deputy sees them. With `prints`, there is no deputy, and they go to standard output.
std::jthread start_spool_relay(const Spool& spool, int supervisor, bool prints);

}  // namespace covey
