#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "system/os/file.h"

namespace covey::testing {

// For a test that syncs files thousands of times.
inline constexpr const char* kInMemory = "/dev/shm";

class TempDir {
 public:
  explicit TempDir(const std::filesystem::path& parent = std::filesystem::temp_directory_path())
      : path_(parent / "covey-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw_errno("making " + path_);
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() { remove_tree(path_); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace covey::testing
