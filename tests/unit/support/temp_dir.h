#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "os/file.h"

namespace covey::testing {

class TempDir {
 public:
  TempDir() : path_(std::filesystem::temp_directory_path() / "covey-test-XXXXXX") {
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
