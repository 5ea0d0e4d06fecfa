#include "store/log_cut.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <unordered_map>

#include "os/disk.h"
#include "os/file.h"
#include "store/log_index.h"
#include "store/measurements.h"
#include "store/metric_scanner.h"

namespace covey {
namespace {

// Metrics and measurements are cut when they take this many times what an end may.
constexpr uint64_t kLargeSideFactor = 4;

struct ByteRange {
  std::string name;
  uint64_t from = 0;
  uint64_t to = 0;
};

// The start or the end of the logs, as it is to be kept.
struct KeptEnd {
  uint64_t position = 0;                            // Its inner edge in the index.
  std::unordered_map<std::string, uint64_t> edges;  // And in each file that it has pieces of.
  uint64_t bytes = 0;
  uint64_t unstored = 0;
  LogPiece innermost;

  void take(std::string_view line, bool is_start) {
    bytes += line.size();
    const std::optional<LogPiece> piece = parse_piece(line);
    if (!piece) return;
    innermost = *piece;
    if (piece->gap) unstored += piece->gap->bytes;
    if (piece->size == 0 || piece->source.id.process == kEnvironmentStream) return;
    bytes += piece->size;
    edges[log_file_of(piece->source)] = piece->offset + (is_start ? piece->size : 0);
  }

  uint64_t edge_in(const std::string& name, uint64_t otherwise) const {
    const auto found = edges.find(name);
    return found == edges.end() ? otherwise : found->second;
  }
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

void plan_output_cut(const JobDir& dir, uint64_t kept, GapRecord& record,
                     std::vector<ByteRange>& ranges) {
  const LogFolder logs{dir};
  const Fd index = logs.open("index");
  const uint64_t size = file_size(index.get());
  KeptEnd head;
  KeptEnd tail;
  head.position =
      scan_index(index, record.cut ? record.cut->start : size, [&](std::string_view line) {
        head.take(line, true);
        return head.bytes < kept;
      });
  tail.position = scan_index_back(index, record.cut ? record.cut->end : head.position, size,
                                  [&](std::string_view line) {
                                    tail.take(line, false);
                                    return tail.bytes < kept;
                                  });
  if (tail.position <= head.position) return;

  const Strings files = stream_files_of(dir);
  const auto is_usage = [](const std::string& name) { return name.ends_with(".usage"); };
  Strings usage;
  std::ranges::copy_if(files, std::back_inserter(usage), is_usage);
  const bool cuts_usage = room_taken_by(dir, usage) > kLargeSideFactor * kept;
  LogCut cut{head.position, tail.position};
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
  cut.gap = {cut.dropped + unstored - head.unstored - tail.unstored, head.innermost.at,
             tail.innermost.at, head.innermost.source.id.attempt, tail.innermost.source.id.attempt};
  ranges.push_back({"index", cut.start, cut.end});
  record.cut = cut;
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

uint64_t room_taken_by_logs(const JobDir& dir) {
  return room_taken_by(dir, stream_files_of(dir)) + room_taken_by(dir, {"index", kMetricsFile});
}

void cut_logs(const JobDir& dir, uint64_t kept, const Fd& gaps, GapRecord& record) {
  std::vector<ByteRange> ranges;
  plan_output_cut(dir, kept, record, ranges);
  plan_metrics_cut(dir, kept, record, ranges);
  if (ranges.empty()) return;
  const bool is_recorded = write_gap_record(gaps, record) && fdatasync(gaps.get()) == 0;
  for (const auto& [name, from, to] : ranges) drop_range(dir.logs() + "/" + name, from, to);
  if (!is_recorded) write_gap_record(gaps, record);
}

}  // namespace covey
