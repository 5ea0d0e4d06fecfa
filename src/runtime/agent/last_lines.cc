#include "runtime/agent/last_lines.h"

#include "base/utf8.h"

namespace covey {
namespace {

constexpr size_t kBytesKept = 8192;
constexpr size_t kLinesShown = 20;
constexpr size_t kLongestLine = 500;

}  // namespace

void LastLines::add(std::string_view output) {
  tail_ += output.substr(output.size() - std::min(output.size(), kBytesKept));
  if (tail_.size() > 2 * kBytesKept || output.size() > kBytesKept) {
    tail_.erase(0, tail_.size() - kBytesKept);
  }
}

Strings LastLines::lines() const {
  Strings lines;
  for (const std::string& written : split(tail_, '\n')) {
    const std::string line = printable(as_last_drawn(written));
    if (trim(line).empty()) continue;
    const std::string_view shown = first_characters(line, kLongestLine);
    lines.push_back(std::string(shown) + (shown.size() < line.size() ? "..." : ""));
  }
  if (lines.size() > kLinesShown) lines.erase(lines.begin(), lines.end() - kLinesShown);
  return lines;
}

}  // namespace covey
