#pragma once

#include <string>

#include "cli/client/server_client.h"
#include "system/archives/inventory.h"

namespace covey {

// Makes sure that the server has a snapshot of these files, and returns its digest. On a terminal
// it shows its progress. Throws Error.
std::string upload_snapshot(ServerClient& server, const Inventory& inventory);

}  // namespace covey
