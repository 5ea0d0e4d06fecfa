#pragma once

// What a directory held when a job was given it. Whatever differs from that is the job's work.
//
// It compares stamps and reads no file. When in doubt it errs to one side: a file that was only
// touched, or a store that was copied elsewhere, counts as changed.

#include <string>
#include <unordered_map>

#include "runtime/results/file_list.h"

namespace covey {

class Baseline {
 public:
  // Of files that Covey has just made, and that nothing is writing.
  static Baseline take(const std::string& root, Scope scope);

  // Empty if it is missing, so that every file counts as changed.
  static Baseline load(const std::string& path);
  void save(const std::string& path) const;

  void add(const FileEntry& entry) { stamps_[entry.path] = entry.stamp; }
  void forget(const std::string& path) { stamps_.erase(path); }
  bool has(const FileEntry& entry) const;
  bool has_path(const std::string& path) const { return stamps_.contains(path); }
  // The same file, which has grown since.
  bool has_shorter(const FileEntry& entry) const;

  FileList changes_in(FileList files) const;
  // The paths that it has and `files` does not.
  Strings missing_from(const FileList& files) const;

 private:
  std::unordered_map<std::string, FileStamp> stamps_;
};

}  // namespace covey
