#include "runtime/agent/visible_text.h"

#include <algorithm>
#include <optional>

namespace covey {
namespace {

constexpr size_t kLongestTerminalCode = 4096;

// The size of the ECMA-48 code that the escape at the start of `text` begins: 0 if it is none, and
// absent if that depends on what follows.
std::optional<size_t> terminal_code_size(std::string_view text) {
  text = text.substr(0, kLongestTerminalCode);
  size_t at = 1;
  if (text.starts_with("\x1b]")) {
    at = text.find_first_of("\a\x1b\n", at);
    if (at < text.size() && text[at] != '\x1b') return text[at] == '\a' ? at + 1 : 0;
    if (at < text.size() - 1) return text[at + 1] == '\\' ? at + 2 : 0;
  } else {
    const bool has_parameters = text.starts_with("\x1b[");
    const char lowest_final = has_parameters ? '@' : '0';
    if (has_parameters) ++at;
    while (at < text.size() && text[at] >= ' ' && text[at] < lowest_final) ++at;
    if (at < text.size()) return text[at] >= lowest_final && text[at] <= '~' ? at + 1 : 0;
  }
  return text.size() == kLongestTerminalCode ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace

VisibleText::VisibleText(std::string_view source, bool is_whole)
    : source_(source), finished_(source.size()) {
  size_t copied = 0;
  for (size_t at = source.find('\x1b'); at < source.size();
       at = source.find('\x1b', std::max(at + 1, copied))) {
    const std::optional<size_t> size = terminal_code_size(source.substr(at));
    if (size == 0U || (!size && is_whole)) continue;
    if (!size) finished_ = at;
    if (codes_.empty()) text_.reserve(source.size());
    text_ += source.substr(copied, at - copied);
    copied = at + size.value_or(source.size() - at);
    codes_.push_back({at, copied, text_.size()});
  }
  if (!codes_.empty()) text_ += source.substr(copied);
}

size_t VisibleText::source_of(size_t index) const {
  if (index >= text().size()) return finished_;
  const auto next = std::ranges::upper_bound(codes_, index, {}, &Code::visible_before);
  return next == codes_.begin() ? index : (next - 1)->end + (index - (next - 1)->visible_before);
}

size_t VisibleText::count_before(size_t place) const {
  const auto next = std::ranges::upper_bound(codes_, place, {}, &Code::first);
  if (next == codes_.begin()) return place;
  return (next - 1)->visible_before + place - std::min(place, (next - 1)->end);
}

size_t VisibleText::start_of_code_at(size_t place) const {
  const auto code = std::ranges::upper_bound(codes_, place, {}, &Code::end);
  return code == codes_.end() ? place : std::min(place, code->first);
}

void VisibleText::append_colours(size_t first, size_t end, std::string& to) const {
  for (auto code = std::ranges::lower_bound(codes_, first, {}, &Code::first);
       code != codes_.end() && code->end <= end; ++code) {
    const std::string_view text = source_.substr(code->first, code->end - code->first);
    if (!text.starts_with("\x1b]")) to += text;
  }
}

}  // namespace covey
