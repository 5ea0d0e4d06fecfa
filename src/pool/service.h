#pragma once

// The process that is a pool's head, a worker, or both.

#include <functional>
#include <string>

#include "pool/settings.h"

namespace covey::pool {

using PoolLog = std::function<void(const std::string& line)>;
using OnReady = std::function<void(const std::string& address)>;

// Until it is stopped. Throws Error.
void serve_pool(PoolSettings settings, const OnReady& on_ready, const PoolLog& log);

// Starts such a process in the background, and returns the head's address once it is ready. Throws
// Error.
std::string start_in_background(const PoolSettings& settings);

// `covey __pool`. It reads its settings as a line from standard input, and prints a line that says
// how the start went. A private pool ends when its standard input does.
int serve_pool_as_ordered(const PoolLog& log);

}  // namespace covey::pool
