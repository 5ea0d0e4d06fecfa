#pragma once

#include <string>

namespace covey {

// Sets room aside for the ledger's log, so that jobs can end and be cancelled or removed when the
// disk is full. It lasts while the caller has the ledger open. Best effort.
void reserve_room_for_ledger(const std::string& home);

}  // namespace covey
