#include "runtime/agent/metric_lines.h"

#include <algorithm>
#include <cstring>

namespace covey {
namespace {

// std::string_view::find_last_of is many times slower over output without line breaks.
size_t start_of_last_line(std::string_view text) {
  size_t start = 0;
  for (const char end : {'\n', '\r'}) {
    const void* found =
        start < text.size() ? memrchr(text.data() + start, end, text.size() - start) : nullptr;
    if (found != nullptr)
      start = static_cast<size_t>(static_cast<const char*>(found) - text.data()) + 1;
  }
  return start;
}

}  // namespace

std::optional<bool> MetricLines::needs(std::string_view text, bool is_last, size_t first,
                                       size_t size) {
  const Line& line = line_at(text, first);
  const std::string_view whole = line.whole;
  const size_t at = whole.size() - (line.end - first);
  const bool may_grow = !is_last && line.end == text.size();
  if (at >= kLongestReadingLine) return false;

  if (line.marker != std::string_view::npos) {
    if (at < line.marker + kReadingMarker.size()) return at >= line.marker;
    const size_t start = whole.find_last_of(" \t", at) + 1;
    const size_t end = whole.find_first_of(" \t", start);
    if (may_grow && end == std::string_view::npos) return std::nullopt;
    const Reading reading = parse_reading(whole.substr(start, end - start));
    return reading.step || reading.rank || !reading.values.empty();
  }
  for (size_t start = at - std::min(at, kReadingMarker.size()); may_grow && start <= at; ++start) {
    if (kReadingMarker.starts_with(whole.substr(start))) return std::nullopt;
  }
  if (patterns_.empty() || at >= kLongestMatchedLine) return false;
  if (may_grow && whole.size() < kLongestMatchedLine) return std::nullopt;
  std::string start(whole.substr(0, kLongestMatchedLine));
  const std::string reading = read_by_patterns(start);
  return !reading.empty() && reading != read_by_patterns(start.replace(at, size, "***"));
}

void MetricLines::pass(std::string_view text) {
  line_.end = 0;
  const size_t start = start_of_last_line(text);
  if (start > 0) begun_.clear();
  begun_ += text.substr(start, kLongestReadingLine - begun_.size());
}

const MetricLines::Line& MetricLines::line_at(std::string_view text, size_t place) {
  if (place >= line_.first && place < line_.end) return line_;
  line_.first = start_of_last_line(text.substr(0, place));
  line_.end = std::min(text.find_first_of("\r\n", place), text.size());
  line_.whole.assign(line_.first == 0 ? std::string_view(begun_) : std::string_view());
  line_.whole += text.substr(line_.first, line_.end - line_.first);
  line_.marker = line_.whole.find(kReadingMarker);
  return line_;
}

// As text, in which NaN equals itself. Empty for no reading.
std::string MetricLines::read_by_patterns(std::string_view line) {
  MetricRow row;
  for (MetricPattern& pattern : patterns_) pattern.read(line, row.reading);
  return row.reading.values.empty() ? "" : format_row(row);
}

}  // namespace covey
