#include "runtime/results/file_list.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <memory>

#include "base/utf8.h"
#include "system/archives/ignore.h"
#include "system/os/file.h"
#include "system/os/mount_point.h"

namespace covey {
namespace {

FileStamp stamp_in(const struct statx& info) {
  const auto nanoseconds = [](const statx_timestamp& time) {
    // Unsigned, since a job can set any time.
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000U + time.tv_nsec);
  };
  return {info.stx_ino, static_cast<int64_t>(info.stx_size), nanoseconds(info.stx_mtime),
          nanoseconds(info.stx_ctime)};
}

bool is_workdir(Scope scope) { return scope == Scope::kWorkdir || scope == Scope::kFreshWorkdir; }

class FileLister {
 public:
  FileLister(const std::string& root, Scope scope, bool reads_ignore_files, const struct statx& top)
      : list_{root},
        scope_(scope),
        reads_ignore_files_(reads_ignore_files && is_workdir(scope)),
        device_(top.stx_dev_major, top.stx_dev_minor) {}

  FileList finish(PathFilter wanted = {}) && {
    wanted_ = std::move(wanted);
    visit(try_open(list_.root, O_RDONLY | O_DIRECTORY), "");
    return std::move(list_);
  }

 private:
  void visit(Fd directory, const std::string& prefix) {
    const int fd = directory.get();
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(directory ? fdopendir(fd) : nullptr, closedir);
    if (stream) directory.release();
    Strings names;
    if (!stream || prefix.size() >= PATH_MAX || !read_names(stream.get(), names)) {
      list_.unreadable.push_back(prefix.empty() ? "." : prefix.substr(0, prefix.size() - 1));
      return;
    }
    const size_t rules_above = rules_.size();
    if (reads_ignore_files_ && std::ranges::binary_search(names, kIgnoreFile)) {
      constexpr size_t kMostRuleBytes = size_t{1} << 20U;
      const Fd file(openat(fd, kIgnoreFile, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
      std::string text;
      read_at(file.get(), 0, std::min(file_size(file.get()), kMostRuleBytes), text);
      rules_.add("/" + prefix, normalise_text(text));
    }
    for (const std::string& name : names) add(fd, name, prefix + name);
    rules_.keep_first(rules_above);
  }

  static bool read_names(DIR* stream, Strings& names) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
    for (const dirent* entry = nullptr; errno = 0, (entry = readdir(stream)) != nullptr;) {
      const std::string_view name = static_cast<const char*>(entry->d_name);
      if (name != "." && name != ".." && !name.starts_with(kStagingPrefix))
        names.emplace_back(name);
    }
    const bool is_whole = errno == 0;
    std::ranges::sort(names);
    return is_whole;
  }

  void add(int directory, const std::string& name, std::string path) {
    const int flags =
        AT_SYMLINK_NOFOLLOW | (scope_ >= Scope::kFreshWorkdir ? AT_STATX_FORCE_SYNC : 0);
    struct statx info{};
    if (statx(directory, name.c_str(), flags, STATX_BASIC_STATS, &info) != 0) {
      if (errno != ENOENT) list_.unreadable.push_back(std::move(path));
    } else if (is_workdir(scope_) && sets_aside(name, path, info)) {
      return;
    } else if (S_ISDIR(info.stx_mode)) {
      list_.entries.push_back({path, FileEntry::Kind::kDirectory});
      visit(Fd(openat(directory, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)),
            path + "/");
    } else if (S_ISREG(info.stx_mode) || S_ISLNK(info.stx_mode)) {
      const auto kind = S_ISLNK(info.stx_mode) ? FileEntry::Kind::kLink : FileEntry::Kind::kFile;
      list_.entries.push_back({std::move(path), kind, stamp_in(info)});
    }
  }

  bool sets_aside(const std::string& name, const std::string& path, const struct statx& info) {
    const bool is_directory = S_ISDIR(info.stx_mode);
    if ((wanted_ && !wanted_(path, is_directory)) ||
        (info.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0 ||
        (is_directory && device_ != std::pair(info.stx_dev_major, info.stx_dev_minor))) {
      return true;
    }
    if ((info.stx_mode & S_ISVTX) != 0 && !is_directory &&
        is_made_mount_point(list_.root + "/" + path)) {
      return true;
    }
    // Even `git status` writes the index.
    if ((is_directory && name == "__pycache__") || path == ".git/index") {
      list_.disposable.push_back(path);
      return true;
    }
    const bool is_ignored = rules_.size() > 0 && rules_.ignores("/" + path, is_directory);
    if (is_ignored) list_.ignored.push_back(path);
    return is_ignored;
  }

  FileList list_;
  Scope scope_;
  bool reads_ignore_files_;
  std::pair<uint32_t, uint32_t> device_;
  IgnoreRules rules_;
  PathFilter wanted_;
};

}  // namespace

bool FileList::has_files() const {
  return !unreadable.empty() || !std::ranges::all_of(entries, &FileEntry::is_directory);
}

FileList FileList::part(const std::string& path) const {
  if (path.empty()) return *this;
  FileList found{root + "/" + path};
  for (FileEntry entry : entries) {
    if (entry.path == path && !entry.is_directory()) {
      entry.path.erase(0, path.rfind('/') + 1);
      return {parent_of(found.root), {entry}};
    }
    if (entry.path == path || !lies_within(entry.path, path)) continue;
    entry.path.erase(0, path.size() + 1);
    found.entries.push_back(std::move(entry));
  }
  for (const std::string& name : unreadable) {
    if (lies_within(name, path)) found.unreadable.push_back(name);
  }
  return found;
}

FileList list_files(const std::string& root, Scope scope, bool reads_ignore_files) {
  struct statx info{};
  if (statx(AT_FDCWD, root.c_str(), 0, STATX_BASIC_STATS, &info) != 0) {
    const bool is_missing = errno == ENOENT || errno == ENOTDIR;
    return {.root = root, .unreadable = is_missing ? Strings() : Strings{"."}};
  }
  if (S_ISDIR(info.stx_mode)) return FileLister(root, scope, reads_ignore_files, info).finish();
  // The one file that was asked for may be a link, like `last.ckpt`.
  const std::string file = absolute_path(root);
  return {parent_of(file),
          {{file.substr(file.rfind('/') + 1), FileEntry::Kind::kFile, stamp_in(info),
            root.substr(root.rfind('/') + 1)}}};
}

FileList list_files_where(const std::string& root, const PathFilter& wanted) {
  struct statx info{};
  if (statx(AT_FDCWD, root.c_str(), 0, STATX_BASIC_STATS, &info) != 0) return {root};
  return FileLister(root, Scope::kWorkdir, true, info).finish(wanted);
}

FileStamp stamp_of(const std::string& path) {
  struct statx info{};
  const bool is_there =
      statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &info) == 0;
  return is_there ? stamp_in(info) : FileStamp();
}

}  // namespace covey
