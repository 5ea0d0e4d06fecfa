#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/text.h"

namespace covey {

// The files that a Jsonnet program can reach: this machine's, or only those sent along with it.
class FileTree {
 public:
  using Contents = std::map<std::string, std::string>;

  FileTree() = default;
  // Names are relative to `/`.
  explicit FileTree(const Contents& only) : only_(&only) {}

  // A file that is too large for a spec comes back one byte over the limit.
  std::optional<std::string> read(const std::string& path) const;
  bool has(const std::string& path) const;
  Strings list(const std::string& directory) const;

 private:
  const Contents* only_ = nullptr;
};

}  // namespace covey
