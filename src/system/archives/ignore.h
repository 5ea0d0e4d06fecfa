#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace covey {

// Patterns as in .gitignore. The last one that matches decides.
class IgnoreRules {
 public:
  // The lines of a file that is in `directory`.
  void add(const std::string& directory, std::string_view text);

  // Says nothing of the directories above `path`: a caller does not enter an ignored one.
  bool ignores(const std::string& path, bool is_directory) const {
    return verdict(path, is_directory).value_or(false);
  }

  // The same, but absent if no pattern matches.
  std::optional<bool> verdict(const std::string& path, bool is_directory) const;

  size_t size() const { return rules_.size(); }
  void keep_first(size_t count) { rules_.resize(count); }

 private:
  struct Rule {
    std::string base;  // Ends with a slash.
    Strings steps;
    bool negated = false;
    bool directories_only = false;
  };

  std::vector<Rule> rules_;
};

// The line that brings back exactly this path, which is relative to the file's directory.
std::string rule_to_ship(std::string_view path);

}  // namespace covey
