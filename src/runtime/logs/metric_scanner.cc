#include "runtime/logs/metric_scanner.h"

#include <cstring>

#include "base/utf8.h"
#include "runtime/logs/log_index.h"
#include "runtime/logs/measurements.h"

namespace covey {
namespace {

constexpr size_t kLeastBetweenRecaps = size_t{8} << 10U;
// A progress bar's every state is a line.
constexpr std::string_view kLineEnds = "\n\r";

// std::string_view::find stops at each `c`, which is several times slower over bulk output.
size_t find_marker(std::string_view text) {
  const void* found =
      memmem(text.data(), text.size(), kReadingMarker.data(), kReadingMarker.size());
  return found == nullptr ? text.size()
                          : static_cast<size_t>(static_cast<const char*>(found) - text.data());
}

}  // namespace

MetricScanner::MetricScanner(JobDir dir, const Strings& patterns)
    : dir_(std::move(dir)), patterns_(patterns.begin(), patterns.end()) {}

std::string MetricScanner::scan(const Output& source, std::string_view bytes, Instant at) {
  if (!is_process_output(source)) return {};
  const ProcessId& id = source.id;
  const MetricRow blank{at, {id.attempt, id.role, id.replica, id.rank}};
  const std::string name = log_file_of(source);
  const size_t whole = bytes.find_last_of(kLineEnds) + 1;
  std::string rows;
  std::string begun;
  if (auto held = unfinished_.extract(name)) begun = std::move(held.mapped());
  if (whole > 0 || bytes.empty()) {
    const size_t first_end = bytes.empty() ? 0 : bytes.find_first_of(kLineEnds);
    scan_lines(std::exchange(begun, {}).append(bytes.substr(0, first_end)), blank, rows);
    scan_lines(bytes.substr(first_end, whole - first_end), blank, rows);
  }
  begun += bytes.substr(whole, kLongestReadingLine - begun.size());
  if (!begun.empty()) unfinished_[name] = std::move(begun);
  return rows.empty() ? rows : rows + recap_if_due(rows.size());
}

void MetricScanner::scan_lines(std::string_view lines, const MetricRow& blank, std::string& rows) {
  while (!lines.empty()) {
    if (patterns_.empty()) lines.remove_prefix(find_marker(lines));
    const std::string_view line = lines.substr(0, lines.find_first_of(kLineEnds));
    if (!line.empty()) scan_line(line, blank, rows);
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  }
}

void MetricScanner::scan_line(std::string_view line, MetricRow row, std::string& rows) {
  const std::string uncoloured = contains(line, "\x1b") ? printable(line) : "";
  if (!uncoloured.empty()) line = uncoloured;
  if (const size_t marker = find_marker(line); marker < line.size()) {
    row.reading = parse_reading(line.substr(marker + kReadingMarker.size()));
  } else {
    for (MetricPattern& pattern : patterns_) pattern.read(line, row.reading);
  }
  if (row.reading.values.empty()) return;
  if (row.reading.rank) row.who.rank = row.reading.rank;
  // The job may have had another supervisor before.
  if (!latest_) latest_ = read_latest_values({dir_});
  latest_->take(row);
  if (!row.reading.values.empty()) rows += format_row(row);
}

std::string MetricScanner::recap_if_due(size_t written) {
  constexpr size_t kRowsForRecap = 16;
  until_recap_ -= std::min(until_recap_, written);
  if (until_recap_ > 0 || !latest_) return {};
  std::string recap(kRecapStart.substr(1));
  for (const auto& [name, row] : latest_->rows())
    recap.append(kRecapPrefix).append(format_row(row));
  until_recap_ = std::max(kLeastBetweenRecaps, kRowsForRecap * recap.size());
  return recap;
}

}  // namespace covey
