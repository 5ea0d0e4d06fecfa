#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "system/archives/ignore.h"

namespace covey {

// Decides, along a walk of a directory, what its snapshot takes.
//
// A pattern of .coveyignore has the last word, at whatever depth git's is. Where none matches, a
// path is taken if git tracks it or does not ignore it. Git is asked only about a repository in
// which something is ignored.
class Selection {
 public:
  // Reads the rules above `root` in its repository.
  explicit Selection(const std::string& root);

  // Around the entries of each directory that is taken, starting with the root.
  void enter(const std::string& directory);
  void leave();

  // For an entry of the directory that was entered last.
  bool takes(const std::string& path, bool is_directory);

 private:
  struct Level {
    std::string directory;
    size_t earlier_git_rules = 0;
    size_t earlier_own_rules = 0;
    bool is_ignored = false;         // It was entered only for what git tracks in it.
    bool is_in_repository = false;   // The root if it is in one, and any with a .git.
    std::optional<Strings> tracked;  // Sorted, and relative to `directory`.
  };

  void read_rules(const std::string& directory);
  bool git_ignores(const std::string& path, bool is_directory) const;
  bool is_tracked(const std::string& path);

  IgnoreRules git_rules_;
  IgnoreRules own_rules_;
  bool has_repository_ = false;
  std::vector<Level> levels_;
};

}  // namespace covey
