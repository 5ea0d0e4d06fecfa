#include "runtime/logs/line_splitter.h"

#include "base/text.h"
#include "base/utf8.h"

namespace covey {

void LineSplitter::feed(std::string_view bytes, Sink& sink) {
  const bool has_returns = bytes.find('\r') != std::string_view::npos;
  for (size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
    const std::string_view line = bytes.substr(0, end);
    if (held_.empty()) {
      sink.line(has_returns ? as_last_drawn(line) : line, true);
    } else {
      sink.line(as_last_drawn(held_.append(line)), true);
      held_.clear();
    }
    redrawn_ = spilled_ = false;
    bytes.remove_prefix(end + 1);
  }
  hold(bytes, sink);
}

void LineSplitter::hold(std::string_view bytes, Sink& sink) {
  held_ += bytes;
  if (bytes.find('\r') != std::string_view::npos || redrawn_) {
    redrawn_ = true;
    const bool returned = held_.ends_with('\r');
    held_ = std::string(as_last_drawn(held_)) + (returned ? "\r" : "");
  }
  if (held_.size() < kLongestHeld) return;
  // The last character stays, since it may be incomplete.
  const size_t whole = first_characters(held_, count_characters(held_) - 1).size();
  const size_t size = whole + 4 < held_.size() ? held_.size() : whole;
  sink.line(std::string_view(held_).substr(0, size), false);
  held_.erase(0, size);
  spilled_ = true;
}

void LineSplitter::finish(Sink& sink) {
  if (spilled_ || !unfinished().empty()) sink.line(unfinished(), true);
  *this = {};
}

void LineSplitter::break_off(Sink& sink) {
  if (!spilled_) held_.clear();
  finish(sink);
}

std::string_view LineSplitter::unfinished() const { return as_last_drawn(held_); }

}  // namespace covey
