#pragma once

#include <string>

namespace covey {

// Sets room aside for the job table's log, so that jobs can end and be cancelled or removed when
// the disk is full. It lasts while the caller has the job table open. Best effort.
void reserve_room_for_job_table(const std::string& home);

}  // namespace covey
