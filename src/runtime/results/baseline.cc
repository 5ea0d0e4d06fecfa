#include "runtime/results/baseline.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <unordered_set>

#include "base/format.h"
#include "system/os/file.h"

namespace covey {
namespace {

// Takes a number and the space behind it.
template <typename Number>
bool take_stamp_part(std::string_view& text, Number& number) {
  const char* end = text.data() + text.size();
  const auto [next, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || next == end) return false;
  text = {next + 1, end};
  return true;
}

}  // namespace

Baseline Baseline::take(const std::string& root, Scope scope) {
  // A file system's clock has ticks of up to two seconds, and a write within the present tick would
  // leave no trace. So a file of this tick is made older.
  utimensat(AT_FDCWD, root.c_str(), nullptr, 0);
  const int64_t present = stamp_of(root + "/.").modified;
  const std::array<timespec, 2> earlier{{{0, UTIME_OMIT}, {present / 1'000'000'000 - 2, 0}}};
  Baseline baseline;
  FileList files = list_files(root, scope);
  baseline.stamps_.reserve(files.entries.size());
  for (FileEntry& entry : files.entries) {
    if (!entry.is_directory() && entry.stamp.modified == present) {
      const std::string path = root + "/" + entry.path;
      if (utimensat(AT_FDCWD, path.c_str(), earlier.data(), AT_SYMLINK_NOFOLLOW) != 0) continue;
      entry.stamp = stamp_of(path);
    }
    baseline.add(entry);
  }
  return baseline;
}

// For each file: inode, size, two times and the path, with spaces between them and a NUL behind.
Baseline Baseline::load(const std::string& path) {
  constexpr uint64_t kMostBaselineBytes = uint64_t{256} << 20U;
  const Fd file = try_open(path, O_RDONLY | O_NONBLOCK);
  std::string text;
  read_at(file.get(), 0, std::min(file_size(file.get()), kMostBaselineBytes), text);
  Baseline baseline;
  for (size_t begin = 0, end = 0; (end = text.find('\0', begin)) != std::string::npos;
       begin = end + 1) {
    std::string_view line = std::string_view(text).substr(begin, end - begin);
    FileStamp stamp;
    if (take_stamp_part(line, stamp.inode) && take_stamp_part(line, stamp.size) &&
        take_stamp_part(line, stamp.modified) && take_stamp_part(line, stamp.changed)) {
      baseline.stamps_.emplace(line, stamp);
    }
  }
  return baseline;
}

void Baseline::save(const std::string& path) const {
  std::string text;
  for (const auto& [name, stamp] : stamps_) {
    text += format("{} {} {} {} {}", stamp.inode, stamp.size, stamp.modified, stamp.changed, name);
    text += '\0';
  }
  write_file(path, text);
}

bool Baseline::has(const FileEntry& entry) const {
  const auto found = stamps_.find(entry.path);
  return found != stamps_.end() && found->second == entry.stamp;
}

bool Baseline::has_shorter(const FileEntry& entry) const {
  const auto found = stamps_.find(entry.path);
  return found != stamps_.end() && found->second.inode == entry.stamp.inode &&
         found->second.size < entry.stamp.size;
}

FileList Baseline::changes_in(FileList files) const {
  std::erase_if(files.entries, [this](const FileEntry& entry) { return has(entry); });
  return files;
}

Strings Baseline::missing_from(const FileList& files) const {
  std::unordered_set<std::string_view> present;
  for (const FileEntry& entry : files.entries) present.insert(entry.path);
  Strings missing;
  for (const auto& [path, stamp] : stamps_) {
    struct stat info{};
    // It may only have been left out of the list.
    if (!present.contains(path) && lstat((files.root + "/" + path).c_str(), &info) != 0 &&
        errno == ENOENT) {
      missing.push_back(path);
    }
  }
  return missing;
}

}  // namespace covey
