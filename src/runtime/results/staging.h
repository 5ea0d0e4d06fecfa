#pragma once

// Files arrive beside their destination and are moved in once all are there, so a transfer that
// breaks off replaces nothing. Failures throw Error.

#include <functional>
#include <string>

#include "runtime/results/file_list.h"

namespace covey {

class FileTimes;

class Staging {
 public:
  // Makes the destination if need be.
  explicit Staging(std::string destination);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // Where the files are to be put.
  const std::string& path() const { return path_; }

  // Takes back one file that has arrived. `path` comes from the sender, and may be anything.
  void drop(const std::string& path) const;

  // Drops the files that the destination has already. Returns the paths at which it has something
  // else, unless `may_replace` allows that for the file there.
  Strings find_conflicts(
      const std::function<bool(const std::string& file)>& may_replace = {}) const;

  // Files replace files. Where a file meets a directory, the older is renamed.
  void commit() const;
  // The caller then puts their times in order.
  void commit(FileTimes& times) const;
  void commit(const std::string& elsewhere) const;

 private:
  std::string destination_;
  std::string path_;
};

// Removes a file or an empty directory. `path` may be anything.
void remove_within(const std::string& directory, const std::string& path);

// Two files with the same bytes, or two links with the same target.
bool have_same_content(const std::string& one, const std::string& other);

// Waits until the files in a directory are on the disk.
void sync_files(const std::string& directory);

// "a, b, c and 4 more".
std::string some_of(const Strings& paths);

}  // namespace covey
