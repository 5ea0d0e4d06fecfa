#pragma once

#include <string>

#include "base/text.h"
#include "client/server_client.h"

namespace covey {

// Makes sure that the server has a snapshot of `root`, and returns its digest. On a terminal it
// shows its progress. Throws Error.
std::string upload_snapshot(ServerClient& server, const std::string& root, const Strings& left_out,
                            int64_t limit);

}  // namespace covey
