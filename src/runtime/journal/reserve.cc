#include "runtime/journal/reserve.h"

#include <fcntl.h>
#include <unistd.h>

#include "system/os/disk.h"
#include "system/os/file.h"

namespace covey {
namespace {

// More than SQLite writes before it starts the log again from the top.
constexpr off_t kLogReserve = 5 << 20;
constexpr off_t kBallastBytes = 1 << 20;
constexpr off_t kLeastReserve = 64 << 10;

}  // namespace

void reserve_room_for_job_table(const std::string& home) {
  // The log gives its room back when it is closed. This file keeps some for the next server.
  const std::string ballast = home + "/server.reserve";
  const bool is_full = !has_room(home);
  if (is_full) unlink(ballast.c_str());
  const Fd log = try_open(home + "/server.db-wal", O_WRONLY);
  for (off_t bytes = kLogReserve; bytes >= kLeastReserve; bytes /= 2) {
    if (fallocate(log.get(), FALLOC_FL_KEEP_SIZE, 0, bytes) == 0) break;
  }
  if (!is_full) fallocate(try_open(ballast, O_WRONLY | O_CREAT).get(), 0, 0, kBallastBytes);
}

}  // namespace covey
