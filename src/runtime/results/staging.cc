#include "runtime/results/staging.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/format.h"
#include "base/utf8.h"
#include "runtime/results/file_times.h"
#include "system/os/file.h"
#include "system/os/system.h"

namespace covey {
namespace {

std::filesystem::file_type type_at(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::symlink_status(path, ignored).type();
}

bool is_real_directory(const std::string& path) {
  return type_at(path) == std::filesystem::file_type::directory;
}

void move_contents(const std::string& from, const std::string& to) {
  for (const std::string& name : list_directory(from)) {
    const std::string source = format("{}/{}", from, name);
    const std::string place = format("{}/{}", to, name);
    const bool is_folder = is_real_directory(source);
    if (is_folder != is_real_directory(place))
      rename(place.c_str(), format("{}.old-{}", place, random_hex(3)).c_str());
    if (is_folder && is_real_directory(place)) {
      move_contents(source, place);
    } else if (rename(source.c_str(), place.c_str()) != 0) {
      throw_errno("cannot write " + printable(place));
    }
  }
}

}  // namespace

Staging::Staging(std::string destination)
    : destination_(std::move(destination)),
      path_(format("{}/{}{}", destination_, kStagingPrefix, random_hex(6))) {
  make_directories(destination_);
  make_directories(path_);
}

Staging::~Staging() { try_remove_tree(path_); }

void Staging::drop(const std::string& path) const { remove_within(path_, path); }

Strings Staging::find_conflicts(
    const std::function<bool(const std::string& file)>& may_replace) const {
  Strings conflicts;
  for (const FileEntry& entry : list_files(path_).entries) {
    const std::string ours = path_ + "/" + entry.path;
    const std::string theirs = destination_ + "/" + entry.path;
    if (type_at(theirs) == std::filesystem::file_type::not_found ||
        (entry.is_directory() && is_real_directory(theirs)) ||
        (!conflicts.empty() && lies_within(entry.path, conflicts.back()))) {
      continue;
    }
    if (have_same_content(ours, theirs)) {
      unlink(ours.c_str());
    } else if (entry.is_directory() || !may_replace || !may_replace(theirs)) {
      conflicts.push_back(entry.path);
    }
  }
  return conflicts;
}

void Staging::commit() const {
  FileTimes times;
  commit(times);
  times.put_in_order();
}

void Staging::commit(FileTimes& times) const {
  times.note(path_, destination_);
  commit(destination_);
}

void Staging::commit(const std::string& elsewhere) const { move_contents(path_, elsewhere); }

void remove_within(const std::string& directory, const std::string& path) {
  const std::string file = directory + "/" + path;
  if (lies_within(absolute_path(parent_of(file)), absolute_path(directory)))
    (void)remove(file.c_str());
}

bool have_same_content(const std::string& one, const std::string& other) {
  namespace fs = std::filesystem;
  constexpr size_t kComparedAtOnce = size_t{256} << 10U;
  const fs::file_type type = type_at(one);
  if (type != type_at(other)) return false;
  if (std::error_code ignored; type == fs::file_type::symlink)
    return fs::read_symlink(one, ignored) == fs::read_symlink(other, ignored);
  if (type != fs::file_type::regular) return false;
  const Fd first = try_open(one, O_RDONLY);
  const Fd second = try_open(other, O_RDONLY);
  const uint64_t size = file_size(first.get());
  if (!first || !second || size != file_size(second.get())) return false;
  std::string left;
  std::string right;
  for (uint64_t at = 0; at < size; at += left.size()) {
    read_at(first.get(), at, std::min(size - at, kComparedAtOnce), left);
    read_at(second.get(), at, left.size(), right);
    if (left.empty() || left != right) return false;
  }
  return true;
}

void sync_files(const std::string& directory) {
  namespace fs = std::filesystem;
  // Syncing the whole file system waits for other jobs' writes too, so it is only for many files.
  constexpr size_t kMostSyncedSingly = 256;
  Strings paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, error);
       !error && entry != fs::recursive_directory_iterator() && paths.size() <= kMostSyncedSingly;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  if (paths.empty()) return;
  const auto check = [](int result, const std::string& path) {
    if (result != 0 && (errno == EIO || errno == ENOSPC || errno == EDQUOT))
      throw_errno("cannot write " + printable(path));
  };
  if (error || paths.size() > kMostSyncedSingly) {
    check(syncfs(try_open(directory, O_RDONLY).get()), directory);
    return;
  }
  paths.push_back(directory + "/.");
  paths.push_back(directory + "/..");
  for (const std::string& path : paths) {
    if (type_at(path) == fs::file_type::regular || is_real_directory(path))
      check(fsync(try_open(path, O_RDONLY | O_NONBLOCK).get()), path);
  }
}

std::string some_of(const Strings& paths) {
  constexpr ptrdiff_t kMostNamedPaths = 3;
  const ptrdiff_t named = std::min(std::ssize(paths), kMostNamedPaths);
  const std::string text = printable(join(Strings(paths.begin(), paths.begin() + named), ", "));
  return named == std::ssize(paths) ? text
                                    : format("{} and {} more", text, std::ssize(paths) - named);
}

}  // namespace covey
