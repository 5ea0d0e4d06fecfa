#include "runtime/logs/log_cut.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>

#include "runtime/logs/log_index.h"
#include "runtime/logs/log_kept.h"
#include "runtime/logs/measurements.h"
#include "runtime/logs/metric_scanner.h"
#include "system/os/disk.h"
#include "system/os/file.h"

namespace covey {
namespace {

// Metrics and measurements are cut when they take this many times what an end may.
constexpr uint64_t kLargeSideFactor = 4;
// Readers hold the list of these pieces in memory.
constexpr uint64_t kMostKeptInMiddle = uint64_t{4} << 20U;
constexpr uint64_t kKeptLineBytes = 64;

struct ByteRange {
  std::string name;
  uint64_t from = 0;
  uint64_t to = 0;
};

// Variables are read from their file, which is never cut.
bool is_cuttable(const LogPiece& piece) { return piece.source.id.process != kEnvironmentStream; }

// The start or the end of the logs, as it is to be kept.
struct KeptEnd {
  bool is_start = false;
  uint64_t room = 0;
  uint64_t position = 0;                            // Its inner edge in the index.
  std::unordered_map<std::string, uint64_t> edges;  // And in each file that it has pieces of.
  uint64_t unstored = 0;

  void take(const LogPiece& piece) {
    if (piece.gap) unstored += piece.gap->bytes;
    if (piece.size > 0)
      edges[log_file_of(piece.source)] = piece.offset + (is_start ? piece.size : 0);
  }

  bool take_if_it_fits(std::string_view line) {
    const std::optional<LogPiece> piece = parse_piece(line);
    const uint64_t bytes = line.size() + (piece && is_cuttable(*piece) ? piece->size : 0);
    if (bytes > room) return false;
    room -= bytes;
    position = is_start ? position + line.size() + 1 : position - line.size() - 1;
    if (piece) take(*piece);
    return true;
  }

  uint64_t edge_in(const std::string& name, uint64_t otherwise) const {
    const auto found = edges.find(name);
    return found == edges.end() ? otherwise : found->second;
  }
};

// Is given the pieces of the middle in order, and keeps each stream's latest. When they pass its
// room, the stream that has most loses its oldest.
class StreamEnds {
 public:
  explicit StreamEnds(uint64_t room) : room_(room) {}

  void add(KeptPiece next) {
    const LogPiece& piece = next.piece;
    End& end = ends_[piece.gap ? "" : log_file_of(piece.source)];
    if (piece.size > 0) {
      // What an earlier cut left of the start does not lead up to what it left of the end.
      if (piece.offset > end.next_offset) shorten(end, 0);
      end.next_offset = piece.offset + piece.size;
    }
    end.bytes += kKeptLineBytes + piece.size;
    added_ += kKeptLineBytes;
    end.pieces.push_back(std::move(next));
    if (added_ > std::max(room_, ends_.size() * kLeastKeptEnd)) fit();
  }

  std::vector<KeptPiece> finish() {
    fit();
    std::vector<KeptPiece> all;
    for (auto& [name, end] : ends_) std::ranges::move(end.pieces, std::back_inserter(all));
    std::ranges::stable_sort(all, {}, &KeptPiece::position);
    return all;
  }

  std::optional<LogGap> lost;  // When, but not how much.
  std::map<std::string, Output> shortened;

 private:
  struct End {
    std::deque<KeptPiece> pieces;
    uint64_t bytes = 0;
    uint64_t next_offset = 0;
  };

  void fit() {
    std::vector<uint64_t> sizes;
    sizes.reserve(ends_.size());
    for (const auto& [name, end] : ends_) sizes.push_back(end.bytes);
    const uint64_t limit = std::max(kLeastKeptEnd, fair_limit(std::move(sizes), room_));
    for (auto& [name, end] : ends_) shorten(end, limit);
    added_ = 0;
  }

  void shorten(End& end, uint64_t limit) {
    while (end.bytes > limit) {
      LogPiece& piece = end.pieces.front().piece;
      const int attempt = piece.source.id.attempt;
      add_gap(lost, piece.gap.value_or(LogGap{0, piece.at, piece.at, attempt, attempt}));
      if (is_process_output(piece.source))
        shortened.try_emplace(log_file_of(piece.source), piece.source);
      const uint64_t excess = end.bytes - limit;
      if (excess < piece.size) {
        piece.offset += excess;
        piece.size -= excess;
        end.bytes = limit;
      } else {
        end.bytes -= kKeptLineBytes + piece.size;
        end.pieces.pop_front();
      }
    }
  }

  uint64_t room_;
  uint64_t added_ = 0;
  std::map<std::string, End> ends_;
};

Strings stream_files_of(const JobDir& dir) {
  Strings names;
  for (const std::string& folder : list_directory(dir.logs())) {
    if (!folder.starts_with("attempt-")) continue;
    for (const std::string& name : list_directory(dir.logs() + "/" + folder))
      names.push_back(folder + "/" + name);
  }
  return names;
}

uint64_t room_taken_by(const JobDir& dir, const Strings& names) {
  uint64_t bytes = 0;
  for (const std::string& name : names) {
    struct stat info{};
    if (lstat((dir.logs() + "/" + name).c_str(), &info) == 0)
      bytes += static_cast<uint64_t>(info.st_blocks) * S_BLKSIZE;
  }
  return bytes;
}

// So that a reader can show whole the line that the kept end begins in.
uint64_t start_of_line_at(const Fd& file, uint64_t offset) {
  constexpr uint64_t kLongestKept = 4096;
  const uint64_t back = std::min(offset, kLongestKept);
  std::string before;
  read_at(file.get(), offset - back, back, before);
  return offset - back + (before.find_last_of(kLineOrHoleEnds) + 1);
}

// Chooses among the pieces between `head` and `tail`, and extends both to what it keeps.
std::optional<KeptPieces> choose_kept_pieces(const Fd& index,
                                             const std::optional<KeptPieces>& earlier,
                                             uint64_t room, KeptEnd& head, KeptEnd& tail) {
  KeptPieces kept{{head.position, tail.position}};
  StreamEnds ends(std::min(room, kMostKeptInMiddle));
  const auto add = [&](KeptPiece next) {
    if (!is_cuttable(next.piece)) return;
    if (next.position == head.position) {
      // One piece may be larger than all that is kept.
      KeptPiece first = next;
      first.piece.size = std::min<uint64_t>(first.piece.size, head.room);
      ++next.position;
      next.piece.offset += first.piece.size;
      next.piece.size -= first.piece.size;
      if (first.piece.size > 0) {
        head.take(first.piece);
        kept.pieces.push_back(std::move(first));
        if (next.piece.size == 0) return;
      }
    }
    ends.add(std::move(next));
  };
  const auto add_lines = [&](uint64_t position, uint64_t end) {
    scan_index(index, position, end, [&](std::string_view line) {
      if (auto piece = parse_piece(line)) add({position, std::move(*piece)});
      position += line.size() + 1;
      return true;
    });
  };
  if (earlier) {
    ends.lost = earlier->cut.gap;
    for (const Output& source : earlier->shortened) ends.shortened[log_file_of(source)] = source;
    if (!earlier->pieces.empty()) add_lines(head.position, earlier->cut.start);
    for (const KeptPiece& piece : earlier->pieces) add(piece);
  }
  add_lines(earlier ? earlier->cut.end : head.position, tail.position);

  const std::vector<KeptPiece> last = ends.finish();
  if (!ends.lost) return std::nullopt;
  kept.cut.gap = *ends.lost;
  for (size_t i = last.size(); i-- > 0;) {
    const LogPiece& piece = last[i].piece;
    tail.take(piece);
    if (piece.gap) kept.cut.output_until_end += piece.gap->bytes;
    if (is_process_output(piece.source)) kept.cut.output_until_end += piece.size;
  }
  kept.pieces.insert(kept.pieces.end(), last.begin(), last.end());
  for (const auto& [name, source] : ends.shortened) kept.shortened.push_back(source);
  return kept;
}

std::optional<KeptPieces> plan_output_cut(const JobDir& dir, uint64_t kept, GapRecord& record,
                                          std::vector<ByteRange>& ranges) {
  const LogFolder logs{dir};
  const Fd index = logs.open("index");
  std::optional<KeptPieces> earlier = read_kept_pieces(logs.open(kKeptFile));
  if (!earlier && record.cut) earlier = KeptPieces{*record.cut, {}, {gap_remarks_of(0)}};
  const uint64_t size = end_of_index(index);
  KeptEnd head{true, kept, 0};
  KeptEnd tail{false, kept, size};
  scan_index(index, 0, earlier ? earlier->cut.start : size,
             [&](std::string_view line) { return head.take_if_it_fits(line); });
  scan_index_back(index, earlier ? earlier->cut.end : head.position, size,
                  [&](std::string_view line) { return tail.take_if_it_fits(line); });
  if (tail.position <= head.position || (earlier && tail.position < earlier->cut.end))
    return std::nullopt;
  std::optional<KeptPieces> pieces = choose_kept_pieces(index, earlier, kept, head, tail);
  if (!pieces) return std::nullopt;

  const Strings files = stream_files_of(dir);
  const auto is_usage = [](const std::string& name) { return name.ends_with(".usage"); };
  Strings usage;
  std::ranges::copy_if(files, std::back_inserter(usage), is_usage);
  const bool cuts_usage = room_taken_by(dir, usage) > kLargeSideFactor * kept;
  LogCut& cut = pieces->cut;
  for (const std::string& name : files) {
    const bool is_output = name.ends_with(".stdout") || name.ends_with(".stderr");
    if (!is_output && !(cuts_usage && is_usage(name))) continue;
    const Fd file = logs.open(name);
    const uint64_t from = head.edge_in(name, 0);
    const uint64_t to = std::max(from, tail.edge_in(name, file_size(file.get())));
    ranges.push_back({name, from, start_of_line_at(file, to)});
    if (!is_output) continue;
    cut.dropped += to - from;
    cut.output_until_end += to;
  }
  // The record lags behind the index if the disk refused it.
  const uint64_t unstored =
      std::max(record.unstored ? record.unstored->bytes : 0, head.unstored + tail.unstored);
  cut.output_until_end += unstored - tail.unstored;
  cut.gap.bytes = cut.dropped + unstored - head.unstored - tail.unstored;
  ranges.push_back({"index", cut.start, cut.end});
  record.cut = cut;
  return pieces;
}

// The end that is kept has a recap, so the latest value of every name stays.
void plan_metrics_cut(const JobDir& dir, uint64_t kept, GapRecord& record,
                      std::vector<ByteRange>& ranges) {
  if (room_taken_by(dir, {kMetricsFile}) <= kLargeSideFactor * kept) return;
  const Fd file = LogFolder{dir}.open(kMetricsFile);
  const uint64_t size = file_size(file.get());
  const uint64_t tail_start = std::min(size - std::min(size, kept), last_recap_in(file));
  std::string head;
  std::string tail;
  read_at(file.get(), 0, kept, head);
  head.resize(head.rfind('\n', head.find('\0')) + 1);
  read_at(file.get(), tail_start, size - tail_start, tail);
  const size_t line_break = tail.find('\n');
  if (line_break == std::string::npos || tail_start + line_break <= head.size()) return;
  // The line break stays, so that the hole reads as one line that is no row.
  ranges.push_back({kMetricsFile, head.size(), tail_start + line_break});

  LogGap gap;
  for (std::string_view rest = head; !rest.empty() && gap.from == Instant();) {
    const size_t start = rest.substr(0, rest.size() - 1).rfind('\n') + 1;
    if (const auto row = parse_row(rest.substr(start))) gap.from = row->at;
    rest = rest.substr(0, start);
  }
  for (size_t end = line_break; end != std::string::npos && gap.until == Instant();) {
    const size_t start = end + 1;
    end = tail.find('\n', start);
    if (const auto row = parse_row(std::string_view(tail).substr(start, end - start)))
      gap.until = row->at;
  }
  gap.until = std::max(gap.from, gap.until);
  add_gap(record.metrics, gap);
}

}  // namespace

uint64_t fair_limit(std::vector<uint64_t> sizes, uint64_t room) {
  std::ranges::sort(sizes);
  uint64_t left = room;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const uint64_t even = left / (sizes.size() - i);
    if (sizes[i] > even) return even;
    left -= sizes[i];
  }
  return room;
}

uint64_t room_taken_by_logs(const JobDir& dir) {
  return room_taken_by(dir, stream_files_of(dir)) +
         room_taken_by(dir, {"index", kKeptFile, kMetricsFile});
}

void cut_logs(const JobDir& dir, uint64_t kept, const Fd& gaps, GapRecord& record) {
  std::vector<ByteRange> ranges;
  const std::optional<KeptPieces> pieces = plan_output_cut(dir, kept, record, ranges);
  plan_metrics_cut(dir, kept, record, ranges);
  if (ranges.empty()) return;
  const bool is_listed = !pieces || write_kept_pieces(dir, *pieces);
  const bool is_recorded = write_gap_record(gaps, record) && fdatasync(gaps.get()) == 0;
  for (const auto& [name, from, to] : ranges) drop_range(dir.logs() + "/" + name, from, to);
  // A full disk has room now.
  if (pieces && !is_listed) write_kept_pieces(dir, *pieces);
  if (!is_recorded) write_gap_record(gaps, record);
}

}  // namespace covey
