#pragma once

// Many scripts take the file or folder with the latest mtime or ctime for their latest checkpoint.
// A copy keeps a file's mtime, and this puts the other times in the same order:
//
// - A folder gets the mtime of the newest file in it, since Covey's own work there moves its own.
// - Code has just been unpacked, and so is made older than the files that are named like it.
// - A ctime cannot be set, but copies can be touched one after the other. That takes a tick of the
//   kernel each, so it is done for the newest few with one ending, or folders with one parent.
//
// Failures are passed over.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime/results/baseline.h"

namespace covey {

class FileTimes {
 public:
  // Of the files in `arrived`, which are about to be moved into `destination`.
  void note(const std::string& arrived, const std::string& destination);

  // Once they have been, and in this order. The code is what is in `root` as `code` has it. Returns
  // the files whose stamps have changed.
  std::vector<FileEntry> backdate_code(const std::string& root, const Baseline& code) const;
  void put_in_order() const;

 private:
  // Newest last.
  using Newest = std::map<int64_t, std::string>;

  std::map<std::string, Newest> files_;     // By ending.
  std::map<std::string, int64_t> folders_;  // By path, the mtime to give it.
  std::map<std::string, int64_t> oldest_;   // By name, without its digits.
};

}  // namespace covey
