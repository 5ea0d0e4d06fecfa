#include "system/archives/selection.h"

#include <algorithm>
#include <chrono>
#include <filesystem>

#include "base/error.h"
#include "base/utf8.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

// Empty if there is no git, or it does not take the directory for part of a repository.
std::string ask_git_in(const std::string& directory, const Strings& words) {
  Program git{{"git", "-c", "core.fsmonitor=false"}, current_environment(), directory};
  git.argv.insert(git.argv.end(), words.begin(), words.end());
  // In a hook, these name the repository whose hook it is.
  std::erase_if(git.environment, [](const std::string& entry) {
    return entry.starts_with("GIT_DIR=") || entry.starts_with("GIT_WORK_TREE=") ||
           entry.starts_with("GIT_INDEX_FILE=");
  });
  try {
    Captured said = capture(std::move(git), {}, {std::chrono::minutes(2), size_t{1} << 30U});
    return said.status.ok() ? std::move(said.output) : "";
  } catch (const SpawnError&) {
    return {};
  }
}

// In a worktree or a submodule, .git is a file that leads elsewhere.
std::string exclude_file_of(const std::string& repository) {
  if (is_directory(repository + "/.git")) return repository + "/.git/info/exclude";
  return std::filesystem::path(repository) /
         trim(ask_git_in(repository, {"rev-parse", "--git-path", "info/exclude"}));
}

}  // namespace

Selection::Selection(const std::string& root) {
  Strings ancestors{root};
  while (!exists(ancestors.back() + "/.git")) {
    if (ancestors.back() == "/") return;
    ancestors.push_back(parent_of(ancestors.back()));
  }
  has_repository_ = true;
  git_rules_.add(ancestors.back(), try_read_file(exclude_file_of(ancestors.back())).value_or(""));
  for (size_t i = ancestors.size() - 1; i > 0; --i) {
    read_rules(ancestors[i]);
    const std::string& below = ancestors[i - 1];
    if (!own_rules_.verdict(below, true).value_or(git_rules_.ignores(below, true))) continue;
    // The rules of a repository do not apply inside a directory that it ignores altogether.
    git_rules_ = own_rules_ = {};
    return;
  }
}

void Selection::read_rules(const std::string& directory) {
  // Git's file is read as git reads it, and Covey's own like a job file.
  if (const auto text = try_read_file(directory + "/.gitignore")) git_rules_.add(directory, *text);
  if (const auto text = try_read_file(directory + "/.coveyignore"))
    own_rules_.add(directory, normalise_text(*text));
}

void Selection::enter(const std::string& directory) {
  const bool is_root = levels_.empty();
  levels_.push_back(
      {directory, git_rules_.size(), own_rules_.size(),
       !is_root && !own_rules_.verdict(directory, true) && git_ignores(directory, true),
       is_root ? has_repository_ : exists(directory + "/.git")});
  read_rules(directory);
}

void Selection::leave() {
  git_rules_.keep_first(levels_.back().earlier_git_rules);
  own_rules_.keep_first(levels_.back().earlier_own_rules);
  levels_.pop_back();
}

bool Selection::takes(const std::string& path, bool is_directory) {
  if (const auto ignored = own_rules_.verdict(path, is_directory)) return !*ignored;
  return !git_ignores(path, is_directory) || is_tracked(path);
}

bool Selection::git_ignores(const std::string& path, bool is_directory) const {
  return levels_.back().is_ignored || git_rules_.ignores(path, is_directory);
}

// A directory is, if anything in it is.
bool Selection::is_tracked(const std::string& path) {
  const auto level =
      std::ranges::find(levels_.rbegin(), levels_.rend(), true, &Level::is_in_repository);
  if (level == levels_.rend()) return false;
  if (!level->tracked) {
    level->tracked = split(ask_git_in(level->directory, {"ls-files", "-z"}), '\0');
    std::ranges::sort(*level->tracked);
  }
  const Strings& tracked = *level->tracked;
  const std::string name = std::filesystem::path(path).lexically_relative(level->directory);
  const auto inside = std::ranges::lower_bound(tracked, name + "/");
  return std::ranges::binary_search(tracked, name) ||
         (inside != tracked.end() && inside->starts_with(name + "/"));
}

}  // namespace covey
