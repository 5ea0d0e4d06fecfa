#include "job/formats/envsubst.h"

#include <algorithm>

#include "job/spec/limits.h"

namespace covey {
namespace {

// Replaces the placeholder that `rest` starts with, just after its `$`. False if there is none.
bool take_placeholder(std::string_view& rest, const EnvironmentLookup& lookup,
                      std::string& result) {
  constexpr size_t kLongestPlaceholder = 1024;
  const bool braced = rest.starts_with('{');
  const std::string_view body = rest.substr(braced ? 1 : 0, kLongestPlaceholder);
  const auto length =
      static_cast<size_t>(std::ranges::find_if_not(body, is_word_character) - body.begin());
  const size_t end = braced ? body.find('}') : length;
  if (length == 0 || end == std::string_view::npos) return false;
  const std::string_view modifier = body.substr(length, end - length);
  if (!modifier.empty() && !modifier.starts_with(":-")) return false;
  std::optional<std::string> value = lookup(std::string(body.substr(0, length)));
  if (!modifier.empty() && value.value_or("").empty()) value = modifier.substr(2);
  if (!value) return false;
  result += *value;
  rest.remove_prefix(braced ? end + 2 : end);
  return true;
}

void substitute(std::string& text, const EnvironmentLookup& lookup, size_t& total) {
  std::string result;
  std::string_view rest = text;
  for (size_t at = rest.find('$');
       at != std::string_view::npos && total + result.size() <= kMaxExpandedBytes;
       at = rest.find('$')) {
    result += rest.substr(0, at);
    rest.remove_prefix(at + 1);
    if (!take_placeholder(rest, lookup, result)) result += '$';
  }
  total += result.size();
  if (rest.size() < text.size()) text = result.append(rest);
}

void substitute_tree(Node& node, const EnvironmentLookup& lookup, size_t& total) {
  substitute(node.text, lookup, total);
  for (Node& item : node.items) substitute_tree(item, lookup, total);
  for (Node::Entry& entry : node.entries) {
    substitute(entry.key, lookup, total);
    substitute_tree(entry.value, lookup, total);
  }
}

}  // namespace

void substitute_environment(Node& document, const EnvironmentLookup& lookup,
                            Diagnostics& diagnostics) {
  size_t total = 0;
  substitute_tree(document, lookup, total);
  if (total > kMaxExpandedBytes)
    diagnostics.error({document.location}, "variables expand to more than the limit of 32 MiB");
}

}  // namespace covey
