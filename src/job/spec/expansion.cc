#include "job/spec/expansion.h"

#include "base/text.h"
#include "job/spec/limits.h"

namespace covey {

std::string expand_references(
    std::string_view text,
    const std::function<std::optional<std::string>(std::string_view)>& lookup) {
  constexpr size_t kLongestName = 256;
  std::string result;
  // Past the limit no program could start anyway, and references can double a value at each step.
  for (size_t at = text.find('$');
       at != std::string_view::npos && result.size() <= kMaxArgumentBytes; at = text.find('$')) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
    const size_t close = text.starts_with('(') ? text.substr(0, kLongestName).find(')') : 0;
    const bool is_reference = close != 0 && close != std::string_view::npos;
    if (const auto value = is_reference ? lookup(text.substr(1, close - 1)) : std::nullopt) {
      result += *value;
      text.remove_prefix(close + 1);
      continue;
    }
    result += '$';
    if (text.starts_with('$')) text.remove_prefix(1);
  }
  return result.append(text);
}

bool has_references(std::string_view text) { return contains(text, "$(") || contains(text, "$$"); }

std::string escape_references(std::string_view text) {
  return has_references(text) ? replace_all(text, "$", "$$") : std::string(text);
}

}  // namespace covey
