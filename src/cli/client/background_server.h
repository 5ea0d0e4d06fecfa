#pragma once

#include <string>

#include "base/text.h"
#include "system/os/fd.h"

namespace covey {

// Runs `covey` with these arguments in the background, with its messages in $COVEY_HOME/server.log,
// and returns a connection once a server answers. Throws Error with what it said if none does.
Fd start_server_in_background(const std::string& home, const Strings& arguments);

// A connection to the store's server, which is started as a private one if there is none.
Fd connect_or_start_server(const std::string& home);

}  // namespace covey
