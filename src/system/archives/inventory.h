#pragma once

// Which files of a directory go into its snapshot.

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"

namespace covey {

// What tar spends on an entry, at the least.
inline constexpr int64_t kBytesPerEntry = 512;

struct Inventory {
  enum class Kind : uint8_t { kFile, kDirectory, kLink };
  struct Entry {
    std::string path;  // Relative to the root.
    Kind kind = Kind::kFile;
    int64_t size = 0;
    bool executable = false;
    std::string target;  // Of a link.
  };

  std::string root;
  std::vector<Entry> entries;  // Sorted, each directory before its contents.
  int64_t bytes = 0;
  // What ignore rules left out, but for tools' caches; the shallowest first. A directory ends with
  // a slash, and stands for its contents.
  Strings ignored;
};

// Honours .coveyignore, and .gitignore for what git does not track, also those above `root` in its
// git repository. `left_out` has absolute paths. Past `limit` bytes it throws Error, naming what is
// largest.
Inventory take_inventory(const std::string& root, const Strings& left_out, int64_t limit);

// All that is in a directory, with no file ignored. What cannot be read is an Error.
Inventory list_everything(const std::string& root);

// One line for the user about `ignored`. Empty if nothing was.
std::string describe_ignored(const Inventory& inventory);

}  // namespace covey
