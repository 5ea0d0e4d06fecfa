#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "runtime/job_dir.h"
#include "runtime/logs/log_index.h"
#include "system/os/fd.h"

namespace covey {

struct LogFilter {
  std::optional<std::string> role;
  std::optional<int> replica;
  std::optional<int> rank;
  std::optional<int> attempt;
  bool with_side_streams = false;

  bool admits(const Output& source) const;
  bool admits(const LogGap& gap) const;
};

// Files are opened with the rights of the job's user, who could have put links in their place.
struct LogFolder {
  JobDir dir;
  unsigned uid = 0;
  unsigned gid = 0;

  // Empty if it cannot be read.
  Fd open(const std::string& name) const;
  GapRecord gaps() const { return read_gap_record(open(kGapsFile)); }
};

// Reads a job's logs in the order they were written, while they grow, in bounded memory. Where
// output is missing, even if it went while this was reading, it hands on a gap remark. Lines that
// were unfinished there are not continued.
class LogReader {
 public:
  // Empty `bytes` ends the stream.
  using Sink = std::function<void(const Output& source, std::string_view bytes, Instant at)>;
  using GapSink = std::function<void(const LogGap& gap)>;

  LogReader(LogFolder folder, LogFilter filter);

  // Moves to a place with at least `count` lines after it, if there are as many.
  void seek_last_lines(size_t count);

  // Hands on the next few pieces. False once there are no more, for now. Gaps go to `on_gap`
  // instead, if there is one.
  bool read_some(const Sink& sink, const GapSink& on_gap = {});

  // For a follower that is sent directly what the disk refuses from `time` on.
  void skip_late_pieces(Instant time) { skips_late_from_ = time; }

  // How much the processes had printed before this position. A reader that does not know takes a
  // gap that has overtaken it to be all its own loss.
  uint64_t output_passed() const { return output_passed_; }
  void set_output_passed(uint64_t bytes) { output_passed_ = bytes; }

  const LogFilter& filter() const { return filter_; }
  uint64_t position() const { return position_; }
  // With `whole_lines`, a line that began earlier is handed on from its start.
  void rewind_to(uint64_t position, bool whole_lines = true);

  // What is written from now on is not read. Returns the position at which reading will stop.
  uint64_t stop_at_present_end();

 private:
  bool open_index();
  std::string_view bytes_of(const Output& source, uint64_t offset, size_t size);
  void reopen();
  bool is_in_cut() const { return cut_ && cut_->covers(position_); }
  bool read_index_block(std::string& block);
  void read_cut(const Sink& sink, const GapSink& tell);
  bool pass(const LogPiece& piece, const Sink& sink, const GapSink& tell);
  bool deliver(const LogPiece& piece, const Sink& sink);
  std::string line_begun_before(const LogPiece& piece);

  LogFolder folder_;
  LogFilter filter_;
  Fd index_;
  uint64_t position_ = 0;
  uint64_t end_ = UINT64_MAX;
  uint64_t output_passed_ = 0;
  std::optional<LogCut> cut_;     // As last seen.
  std::optional<LogCut> listed_;  // The cut whose kept pieces are being read.
  Instant skips_late_from_ = Instant::max();
  Instant last_passed_;
  bool joined_late_ = false;
  std::unordered_set<std::string> joined_streams_;
  std::unordered_map<std::string, Fd> files_;
  std::string buffer_;
};

}  // namespace covey
