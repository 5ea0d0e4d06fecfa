#include "system/archives/ignore.h"

#include <fnmatch.h>

#include <span>

namespace covey {
namespace {

using Steps = std::span<const std::string>;

bool steps_match(Steps pattern, Steps path) {
  if (pattern.empty() || path.empty()) return pattern.empty() && path.empty();
  if (pattern.front() == "**") {
    return pattern.size() == 1 || steps_match(pattern.subspan(1), path) ||
           steps_match(pattern, path.subspan(1));
  }
  return fnmatch(pattern.front().c_str(), path.front().c_str(), 0) == 0 &&
         steps_match(pattern.subspan(1), path.subspan(1));
}

}  // namespace

void IgnoreRules::add(const std::string& directory, std::string_view text) {
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  for (std::string line : split(text, '\n')) {
    if (line.ends_with('\r')) line.pop_back();
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.pop_back();
    if (line.starts_with('#')) continue;
    Rule rule{.base = directory.ends_with('/') ? directory : directory + "/",
              .negated = line.starts_with('!'),
              .directories_only = line.ends_with('/')};
    if (rule.negated) line.erase(0, 1);
    if (rule.directories_only) line.pop_back();
    if (line.empty()) continue;
    if (!contains(line, "/")) line.insert(0, "**/");
    rule.steps = split(line.starts_with('/') ? line.substr(1) : line, '/');
    for (std::string& step : rule.steps) {
      if (step.size() > 2 && step.find_first_not_of('*') == std::string::npos) step = "**";
    }
    rules_.push_back(std::move(rule));
  }
}

std::optional<bool> IgnoreRules::verdict(const std::string& path, bool is_directory) const {
  Strings steps;
  std::string_view base;
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if ((rule->directories_only && !is_directory) || !path.starts_with(rule->base)) continue;
    if (base != rule->base) steps = split(path.substr(rule->base.size()), '/');
    base = rule->base;
    if (steps_match(rule->steps, steps)) return !rule->negated;
  }
  return std::nullopt;
}

std::string rule_to_ship(std::string_view path) {
  std::string rule = "!/";
  for (const char c : path) {
    if (contains("*?[\\ ", {&c, 1})) rule += '\\';
    rule += c;
  }
  return rule;
}

}  // namespace covey
