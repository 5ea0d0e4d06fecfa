#pragma once

// Lists the files that a job may have written. No link is followed.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/text.h"

namespace covey {

// Any write to a file changes its stamp.
struct FileStamp {
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;  // In nanoseconds, like `changed`.
  int64_t changed = 0;

  bool operator==(const FileStamp&) const = default;
};

struct FileEntry {
  enum class Kind : uint8_t { kFile, kDirectory, kLink };

  std::string path;  // Relative to the root.
  Kind kind = Kind::kFile;
  FileStamp stamp;      // Empty for a directory.
  std::string sent_as;  // Its path in a copy, if that is another.

  bool is_directory() const { return kind == Kind::kDirectory; }
};

struct FileList {
  std::string root;
  std::vector<FileEntry> entries;  // Each directory comes before its contents.
  Strings unreadable;
  Strings ignored;     // By a .coveyignore.
  Strings disposable;  // Python's and git's own caches.

  // Directories alone do not count. One that cannot be read may have files.
  bool has_files() const;

  // The contents of the directory `path`, or that one file. It is empty if there is neither.
  FileList part(const std::string& path) const;
};

enum class Scope : uint8_t {
  kEverything,
  kWorkdir,       // Without caches, and without what is mounted into it.
  kFreshWorkdir,  // The same, and a network file system may not answer from its cache.
  kFreshEverything,
};

// Holds files that are still arriving, and is never listed.
inline constexpr std::string_view kStagingPrefix = ".covey-arriving-";
// Holds saves that are not known to be whole. It is among a job's results, and no process gets it.
inline constexpr const char* kSetAsideFolder = ".covey-incomplete";
// Holds copies of other steps' outputs. It travels with the results, and goes when the job ends.
inline constexpr const char* kInputsFolder = ".covey-steps";
// Lists what replicas were given and have deleted. It travels with the results until the job ends.
inline constexpr const char* kDeletedList = ".covey-deleted";
inline constexpr const char* kIgnoreFile = ".coveyignore";

// `root` may be one file, and the list is then rooted in its directory. If it is missing, the list
// is empty.
FileList list_files(const std::string& root, Scope scope = Scope::kEverything,
                    bool reads_ignore_files = true);

// As a working directory, but only the files, and in the directories, whose paths are `wanted`.
using PathFilter = std::function<bool(const std::string& path, bool is_directory)>;
FileList list_files_where(const std::string& root, const PathFilter& wanted);

// Empty if there is no such file.
FileStamp stamp_of(const std::string& path);
// Even as a link that leads nowhere.
inline bool is_present(const std::string& path) { return stamp_of(path) != FileStamp(); }

}  // namespace covey
