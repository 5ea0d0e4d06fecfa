#include "runtime/supervisor/log_keeper.h"

#include "runtime/logs/log_room.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Followers would show what is stored next before the unsaved pieces that are on their way to them.
// So storing rests this long after a failure.
constexpr Duration kLogPause = std::chrono::seconds(10);
constexpr Duration kRoomCheck = std::chrono::seconds(1);
// Half of the room that a journal reserves.
constexpr size_t kLastLinesBytes = size_t{128} << 10U;

}  // namespace

void LogKeeper::store(const Output& source, std::string_view bytes, Instant at) {
  const bool was_storing = writer_.refusal() == 0;
  if (writer_.append(source, bytes, at)) {
    clients_.tell_logs_grew();
  } else {
    if (was_storing) next_try_ = now() + kLogPause;
    if (!std::exchange(has_warned_, true)) {
      clients_.tell_unsaved(remarks_of(source.id.attempt),
                            "cannot store logs: " + error_text(writer_.refusal()) +
                                "; the job carries on, and its output is shown, but only the end "
                                "of it is kept\n");
    }
    clients_.tell_unsaved(source, bytes);
  }
  watch_disk();
}

void LogKeeper::store_gap(const LogGap& gap) {
  writer_.append_gap(gap);
  clients_.tell_logs_grew();
  watch_disk();
}

void LogKeeper::watch_disk() {
  if (!writer_.is_large() && writer_.refusal() == 0) return;
  if (std::exchange(is_watching_, true)) return;
  timer_.set(kRoomCheck, [this] {
    is_watching_ = false;
    writer_.check_room();
    if (writer_.refusal() != 0 && now() >= next_try_) {
      next_try_ = now() + kLogPause;
      writer_.store_held();
      clients_.tell_logs_grew();
    }
    watch_disk();
  });
}

void LogKeeper::before_outcome() {
  if (writer_.is_large()) writer_.check_room();
  writer_.store_held();
}

void LogKeeper::after_outcome() {
  writer_.store_held(kLastLinesBytes);
  if (writer_.is_large()) add_ended_logs(dir_);
}

}  // namespace covey
