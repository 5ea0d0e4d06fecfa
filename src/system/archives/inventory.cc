#include "system/archives/inventory.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/utf8.h"
#include "system/archives/ignore.h"
#include "system/archives/selection.h"
#include "system/os/file.h"

namespace covey {
namespace {

bool is_tool_cache(const std::string& name) {
  constexpr std::array<std::string_view, 8> kNames{
      "__pycache__", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache",
      ".ruff_cache", ".DS_Store",          ".idea",       ".vscode"};
  return std::ranges::count(kNames, name) > 0 || name.ends_with(".pyc");
}

class Walk {
 public:
  Walk(const std::string& root, const Strings& left_out, int64_t limit)
      : inventory_{root}, limit_(limit), selection_(root) {
    for (const std::string& path : left_out) {
      struct stat info{};
      if (stat(path.c_str(), &info) == 0) left_out_.emplace(info.st_dev, info.st_ino);
    }
  }

  explicit Walk(const std::string& root)
      : inventory_{root}, limit_(std::numeric_limits<int64_t>::max()) {}

  Inventory finish() && {
    visit(inventory_.root, "");
    std::ranges::stable_sort(inventory_.ignored, {}, [](const std::string& path) {
      return std::count(path.begin(), path.end() - 1, '/');
    });
    return std::move(inventory_);
  }

 private:
  void visit(const std::string& directory, const std::string& prefix) {
    if (access(directory.c_str(), R_OK | X_OK) != 0) throw_errno("cannot read " + directory);
    if (selection_) selection_->enter(directory);
    Strings names = list_directory(directory);
    std::ranges::sort(names);
    for (const std::string& name : names) {
      const std::string path = (std::filesystem::path(directory) / name).string();
      struct stat info{};
      if ((name == ".git" && selection_) || lstat(path.c_str(), &info) != 0 ||
          left_out_.contains({info.st_dev, info.st_ino})) {
        continue;
      }
      if (selection_ && !selection_->takes(path, S_ISDIR(info.st_mode))) {
        if (!is_tool_cache(name))
          inventory_.ignored.push_back(prefix + name + (S_ISDIR(info.st_mode) ? "/" : ""));
        continue;
      }
      if (S_ISDIR(info.st_mode)) {
        add({prefix + name, Inventory::Kind::kDirectory});
        visit(path, prefix + name + "/");
      } else if (S_ISLNK(info.st_mode)) {
        add({.path = prefix + name,
             .kind = Inventory::Kind::kLink,
             .target = target_of(path, prefix)});
      } else if (S_ISREG(info.st_mode)) {
        add({prefix + name, Inventory::Kind::kFile, info.st_size, (info.st_mode & S_IXUSR) != 0});
      }
    }
    if (selection_) selection_->leave();
  }

  // A link that leads out of the root, to a data set say, has to get there from the copy too. One
  // that leads into the root, by whatever way, has to lead into the copy.
  std::string target_of(const std::string& link, const std::string& prefix) const {
    namespace fs = std::filesystem;
    const auto leads_out = [](const fs::path& path) {
      return path.empty() || *path.begin() == "..";
    };
    std::error_code error;
    const fs::path target = fs::read_symlink(link, error);
    if (error) throw Error("cannot read " + link + ": " + error.message());
    if (target.is_relative() && !leads_out((prefix / target).lexically_normal())) return target;
    const fs::path root = fs::canonical(inventory_.root, error);
    const fs::path stated = (root / prefix / target).lexically_normal();
    const fs::path inside = fs::weakly_canonical(stated, error).lexically_relative(root);
    return leads_out(inside) ? stated : (root / inside).lexically_relative(root / prefix);
  }

  void add(Inventory::Entry entry) {
    inventory_.bytes += entry.size + kBytesPerEntry;
    inventory_.entries.push_back(std::move(entry));
    if (inventory_.bytes <= limit_) return;
    std::map<std::string, int64_t> sizes;
    for (const Inventory::Entry& seen : inventory_.entries) {
      sizes[seen.path.substr(0, seen.path.find('/'))] += seen.size + kBytesPerEntry;
    }
    const auto largest = std::ranges::max_element(sizes, {}, &decltype(sizes)::value_type::second);
    throw Error(format(
        "{} holds more than the snapshot limit of {}; {} has at least {}\n"
        "List what the job does not need in .coveyignore, or pass --no-snapshot to run in place.",
        inventory_.root, format_size(limit_), quote(largest->first), format_size(largest->second)));
  }

  Inventory inventory_;
  std::set<std::pair<dev_t, ino_t>> left_out_;  // Not by name: a path may go through a link.
  int64_t limit_;
  std::optional<Selection> selection_;  // Absent: everything is taken.
};

}  // namespace

Inventory list_everything(const std::string& root) { return Walk(root).finish(); }

Inventory take_inventory(const std::string& root, const Strings& left_out, int64_t limit) {
  return Walk(root, left_out, limit).finish();
}

std::string describe_ignored(const Inventory& inventory) {
  constexpr size_t kMostNamed = 5;
  const Strings& ignored = inventory.ignored;
  if (ignored.empty()) return {};
  Strings named;
  for (size_t i = 0; i < std::min(ignored.size(), kMostNamed); ++i)
    named.push_back(printable(ignored[i]));
  const size_t others = ignored.size() - named.size();
  return format(
      "ignore rules left out of the snapshot: {}{}; a line like {} in .coveyignore ships one",
      join(named, ", "), others > 0 ? format(" and {} more", others) : "",
      printable(rule_to_ship(ignored.front())));
}

}  // namespace covey
