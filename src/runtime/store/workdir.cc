#include "runtime/store/workdir.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <future>
#include <iterator>
#include <ranges>
#include <span>
#include <unordered_set>

#include "base/format.h"
#include "base/json.h"
#include "base/utf8.h"
#include "runtime/results/baseline.h"
#include "runtime/results/parent_files.h"
#include "runtime/results/staging.h"
#include "system/archives/archive.h"
#include "system/os/capture.h"
#include "system/os/file.h"
#include "system/os/system.h"
#include "system/os/user.h"

namespace covey {
namespace {

std::string baseline_path(const JobDir& dir) { return dir.path + "/files/baseline"; }
std::string root_link_path(const JobDir& dir) { return dir.path + "/files/workdir"; }

std::string checksums_path(const JobDir& dir) { return dir.path + "/files/checksums"; }
std::string deletions_path(const JobDir& dir) { return dir.path + "/files/deleted"; }
std::string late_mark_path(const JobDir& dir) { return dir.path + "/files/marked-afterwards"; }

// In format 1 a .coveyignore only kept files out of the snapshot, so it may well list checkpoints.
FileList list_workdir(const JobDir& dir, Scope scope) {
  return list_files(workdir_root(dir), scope,
                    is_workdir_marked(dir) && !exists(late_mark_path(dir)));
}

struct stat owner_of(const std::string& path) {
  struct stat info{};
  lstat(path.c_str(), &info);
  return info;
}

// A directory that belongs to the job's user. The notes stay there when `code/` has been moved.
std::string owned_part(const JobDir& dir) {
  const std::string notes = parent_of(baseline_path(dir));
  return exists(notes) ? notes : dir.code();
}

// The job's user can fill that directory with links, and write the notes on it.
FileIdentity as_owner_of(const std::string& path) {
  const struct stat info = owner_of(path);
  return {info.st_uid, info.st_gid};
}

std::string link_target(const std::string& link) { return try_read_link(link).value_or(""); }

// A moved workdir is alone in a directory that Covey made for it.
void remove_moved_root(const std::string& root) {
  remove_tree(root);
  std::error_code ignored;
  for (const std::string& name : list_directory(parent_of(root))) {
    const std::string path = parent_of(root) + "/" + name;
    if (std::filesystem::is_symlink(path, ignored)) unlink(path.c_str());
  }
  rmdir(parent_of(root).c_str());
}

// The paths that are as in the commit. git reads only a repository of its own user's.
std::unordered_set<std::string> unchanged_in_checkout(const std::string& root) {
  std::unordered_set<std::string> paths;
  const auto ask = [&](Strings words) {
    words.insert(words.begin(), {"git", "--no-optional-locks", "-c", "core.fsmonitor="});
    const Captured answer = capture({words, {"PATH=" + get_env("PATH").value_or("")}, root}, {},
                                    {std::chrono::minutes(1), size_t{256} << 20U});
    if (!answer.status.ok()) throw Error(answer.errors);
    return split(answer.output, '\0');
  };
  try {
    for (std::string& path : ask({"ls-tree", "-rz", "--name-only", "FETCH_HEAD"}))
      paths.insert(std::move(path));
    for (const std::string& path : ask({"diff", "-z", "--name-only", "--no-renames", "FETCH_HEAD"}))
      paths.erase(path);
    return paths;
  } catch (const Error&) {
    return {};
  }
}

// Returns those that stay. Each removal mostly waits for the file system, so several go at once.
std::vector<const FileEntry*> unlink_files(const Fd& root,
                                           std::span<const FileEntry* const> files) {
  constexpr size_t kFilesOfThread = 2000;
  constexpr size_t kMostThreads = 4;
  const auto unlink_part = [&](std::span<const FileEntry* const> part) {
    std::vector<const FileEntry*> staying;
    for (const FileEntry* entry : part) {
      if (unlinkat(root.get(), entry->path.c_str(), 0) != 0) staying.push_back(entry);
    }
    return staying;
  };
  const size_t share = std::max(kFilesOfThread, files.size() / kMostThreads + 1);
  std::vector<std::future<std::vector<const FileEntry*>>> others;
  for (; files.size() > share; files = files.subspan(share))
    others.push_back(std::async(unlink_part, files.first(share)));
  std::vector<const FileEntry*> staying = unlink_part(files);
  for (auto& other : others) std::ranges::copy(other.get(), std::back_inserter(staying));
  return staying;
}

// Only once, since pruning then takes the rest of the code away. Returns whether there are any.
bool note_deletions(const JobDir& dir, const Baseline& baseline, FileList& files) {
  const Strings missing = baseline.missing_from(files);
  PathSet deleted(missing.begin(), missing.end());
  std::erase_if(files.entries, [&](const FileEntry& entry) {
    const size_t name = entry.path.rfind('/') + 1;
    if (std::string_view(entry.path).substr(name) != kDeletedList) return false;
    // Pods may have been given only a part of `code/`.
    const std::string part = entry.path.substr(0, name);
    for (const std::string& path : load_paths(files.root + "/" + entry.path))
      deleted.insert(part + path);
    files.disposable.push_back(entry.path);
    return true;
  });
  if (exists(deletions_path(dir))) return !load_paths(deletions_path(dir)).empty();
  try {
    if (is_workdir_marked(dir)) save_paths(deletions_path(dir), deleted);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a full disk needs the pruning more.
  }
  return !deleted.empty();
}

// Returns whether there are results. Files that .coveyignore names stay, unless `drops_ignored`.
bool prune(const JobDir& dir, bool drops_ignored) {
  gather_parent_files(workdir_root(dir), {"code", "control", "files", "job.json", "journal",
                                          "left-out", "logs", "order"});
  FileList files = list_workdir(dir, Scope::kFreshWorkdir);
  const std::string folder = format("/{}/", kInputsFolder);
  std::erase_if(files.entries, [&](const FileEntry& entry) {
    if (("/" + entry.path + "/").ends_with(folder)) files.disposable.push_back(entry.path);
    return contains("/" + entry.path + "/", folder);
  });
  const Baseline baseline = Baseline::load(baseline_path(dir));
  const bool has_deletions = note_deletions(dir, baseline, files);
  if (files.entries.empty() && files.ignored.empty() && files.disposable.empty())
    return files.has_files();
  const Fd root = open_file(files.root, O_PATH | O_DIRECTORY);
  const bool has_ignored = !drops_ignored && !files.ignored.empty();
  for (const std::string& path : files.disposable) try_remove_tree(files.root + "/" + path);
  for (const std::string& path : drops_ignored ? files.ignored : Strings())
    try_remove_tree(files.root + "/" + path);
  Baseline left;
  bool has_results = !files.unreadable.empty();
  std::vector<const FileEntry*> copies;
  std::vector<const FileEntry*> directories;
  for (const FileEntry& entry : files.entries) {
    if (!baseline.has(entry)) {
      has_results = has_results || !entry.is_directory();
    } else if (has_ignored && entry.path.ends_with(kIgnoreFile)) {
      left.add(entry);
    } else {
      (entry.is_directory() ? directories : copies).push_back(&entry);
    }
  }
  for (const FileEntry* entry : unlink_files(root, copies)) left.add(*entry);
  for (size_t i = directories.size(); i-- > 0;) {
    if (unlinkat(root.get(), directories[i]->path.c_str(), AT_REMOVEDIR) != 0)
      left.add(*directories[i]);
  }
  try {
    left.save(baseline_path(dir));
    if (!has_results && !has_deletions) unlink(checksums_path(dir).c_str());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the longer one says the same.
  }
  return has_results;
}

}  // namespace

std::string workdir_root(const JobDir& dir) {
  const std::string moved = link_target(root_link_path(dir));
  return moved.empty() ? dir.code() : moved;
}

void move_workdir_root(const JobDir& dir, const std::string& root) {
  make_directories(dir.code(), 0700);
  make_directories(parent_of(root_link_path(dir)), 0700);
  if (symlink(root.c_str(), root_link_path(dir).c_str()) != 0 && errno != EEXIST)
    throw_errno("cannot write " + root_link_path(dir));
}

void mark_workdir(const JobDir& dir) {
  make_directories(parent_of(baseline_path(dir)), 0700);
  Baseline::take(workdir_root(dir), Scope::kWorkdir).save(baseline_path(dir));
}

void note_code(const JobDir& dir, int archive) {
  make_directories(parent_of(checksums_path(dir)), 0700);
  save_checksums(checksums_path(dir),
                 archive >= 0 ? checksums_of_archive(archive) : checksums_of_directory(dir.code()));
}

std::optional<Checksums> code_checksums(const JobDir& dir) {
  const std::string path = checksums_path(dir);
  return exists(path) ? std::optional(load_checksums(path)) : std::nullopt;
}

void backdate_code(const JobDir& dir, const FileTimes& times) {
  Baseline baseline = Baseline::load(baseline_path(dir));
  const std::vector<FileEntry> changed = times.backdate_code(workdir_root(dir), baseline);
  for (const FileEntry& entry : changed) baseline.add(entry);
  if (!changed.empty()) baseline.save(baseline_path(dir));
}

bool is_workdir_marked(const JobDir& dir) { return exists(baseline_path(dir)); }

void mark_workdir_afterwards(const JobDir& dir, int archive, bool is_checkout) {
  const FileIdentity identity = as_owner_of(owned_part(dir));
  make_directories(parent_of(baseline_path(dir)), 0700);
  open_file(late_mark_path(dir), O_WRONLY | O_CREAT | O_NONBLOCK);
  const FileList files = list_workdir(dir, Scope::kWorkdir);
  std::unordered_set<std::string> unchanged;
  if (archive >= 0) {
    for (std::string& path : unchanged_since_unpacking(archive, files.root))
      unchanged.insert(std::move(path));
  } else if (is_checkout && owner_of(owned_part(dir)).st_uid == geteuid()) {
    unchanged = unchanged_in_checkout(files.root);
  }
  Baseline baseline;
  for (const FileEntry& entry : files.entries) {
    const bool is_gits = archive < 0 && !unchanged.empty() && lies_within(entry.path, ".git");
    if ((entry.is_directory() && !unchanged.empty()) || is_gits || unchanged.contains(entry.path))
      baseline.add(entry);
  }
  baseline.save(baseline_path(dir));
}

FileList results_of(const JobDir& dir) {
  const FileIdentity identity = as_owner_of(owned_part(dir));
  FileList files = list_workdir(dir, Scope::kWorkdir);
  if (files.entries.empty()) return files;
  return Baseline::load(baseline_path(dir)).changes_in(std::move(files));
}

std::optional<PathSet> deletions_of(const JobDir& dir) {
  const std::optional<std::string> listing = try_read_file(deletions_path(dir));
  return listing ? std::optional(paths_in(*listing)) : std::nullopt;
}

Json results_json(const JobDir& dir) {
  constexpr size_t kMostResultsNamed = 20;
  const FileList results = results_of(dir);
  if (!results.has_files()) return nullptr;
  int64_t files = 0;
  int64_t bytes = 0;
  Strings names;
  for (const FileEntry& entry : results.entries) {
    if (entry.is_directory()) continue;
    ++files;
    bytes += std::min(entry.stamp.size, std::numeric_limits<int64_t>::max() - bytes);
    if (names.size() < kMostResultsNamed) names.push_back(entry.path);
  }
  return {{"path", results.root}, {"files", files}, {"bytes", bytes}, {"names", names}};
}

void prune_workdir(const JobDir& dir) {
  const std::string root = workdir_root(dir);
  prune(dir, false);
  if (root == dir.code()) return;
  for (const std::string& name : list_directory(dir.code()))
    try_remove_tree(dir.code() + "/" + name);
  if (rmdir(root.c_str()) == 0) rmdir(parent_of(root).c_str());
}

std::string kept_workdir(const std::string& home, const std::string& id) {
  return home + "/workdirs/" + id;
}

void set_results_aside(const JobDir& dir, const std::string& kept) {
  const std::string root = workdir_root(dir);
  {
    const FileIdentity identity = as_owner_of(owned_part(dir));
    if (!prune(dir, true)) {
      if (root != dir.code()) remove_moved_root(root);
      return;
    }
  }
  // On a full disk, that makes room for a directory.
  remove_tree(dir.logs());
  make_directories(parent_of(kept), 0700);
  let_others_pass(parent_of(kept));
  const struct stat owner = owner_of(owned_part(dir));
  chmod(dir.code().c_str(), 0700);  // The job's directory no longer keeps others out.
  unlink(kept.c_str());             // A link from a removal that was cut short.
  const bool is_kept = root == dir.code()
                           ? rename(root.c_str(), kept.c_str()) == 0
                           : symlink(root.c_str(), kept.c_str()) == 0 &&
                                 lchown(kept.c_str(), owner.st_uid, owner.st_gid) == 0;
  if (!is_kept) throw_errno("cannot keep the job's files in " + kept);
  sync_path(parent_of(kept));
}

void remove_kept_workdir(const std::string& kept) {
  if (const std::string root = link_target(kept); !root.empty()) {
    const FileIdentity identity = as_owner_of(kept);
    remove_moved_root(root);
  }
  remove_tree(kept);
}

}  // namespace covey
