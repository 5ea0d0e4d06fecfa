#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "runtime/job_dir.h"
#include "runtime/logs/log_index.h"
#include "runtime/logs/log_room.h"
#include "runtime/logs/metric_scanner.h"
#include "system/os/fd.h"

namespace covey {

// The only writer of a job's logs and metrics. A file is made when its stream first has something
// to say.
//
// It keeps the logs within their limit (runtime/logs/log_room.h), and asks for the disk's room only
// after many bytes. Once the disk has refused a piece, the latest output is held in memory until
// store_held() succeeds, and what came before that is recorded as a gap.
class LogWriter {
 public:
  LogWriter(const JobDir& dir, const Strings& metric_patterns)
      : dir_(dir), scanner_(dir, metric_patterns), claim_(dir) {}

  // Empty `bytes` ends the stream. False if they are only held.
  bool append(const Output& source, std::string_view bytes, Instant at);
  // For output that was dropped before it came here.
  void append_gap(const LogGap& gap);

  // The errno for which output is held, or 0.
  int refusal() const { return refusal_; }
  // Tries the disk again, with the last `most` bytes.
  void store_held(size_t most = SIZE_MAX);

  // Such logs have to give way when others fill the disk, so call check_room() now and then.
  bool is_large() const { return is_large_; }
  void check_room();

 private:
  struct File {
    Fd fd;
    uint64_t size = 0;
  };
  struct Held {
    LogPiece piece;
    std::string bytes;
  };

  File open(const std::string& name) const;
  bool open_index();
  const Fd& gaps_file();
  static bool append_whole(File& file, std::string_view bytes);
  static void roll_back(File& file, uint64_t size);
  bool store(LogPiece piece, std::string_view bytes);
  bool store_gap();
  bool make_room_after_refusal();
  void drop_held(size_t most);

  JobDir dir_;
  MetricScanner scanner_;
  LogClaim claim_;
  File index_;
  File metrics_;
  std::unordered_map<std::string, File> files_;

  std::optional<uint64_t> taken_;  // Measured at the first check and after each cut.
  uint64_t unchecked_ = 0;         // Written since the last check.
  uint64_t check_interval_ = 0;
  uint64_t taken_after_cut_ = 0;
  uint64_t limit_at_cut_ = UINT64_MAX;
  uint64_t quota_limit_ = UINT64_MAX;
  bool is_large_ = false;
  Fd gaps_;
  GapRecord record_;

  int refusal_ = 0;
  std::optional<LogGap> unstored_;  // It comes before what is held.
  bool unstored_was_shown_ = true;
  std::deque<Held> held_;
  size_t held_bytes_ = 0;
  std::unordered_set<std::string> broken_off_;  // Streams whose gap ends within a line.
};

}  // namespace covey
