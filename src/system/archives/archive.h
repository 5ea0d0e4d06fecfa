#pragma once

// A snapshot is a tar archive, known by its SHA-256. Failures throw Error.

#include <cstdint>
#include <functional>
#include <string>

#include "system/archives/inventory.h"
#include "system/os/fd.h"

namespace covey {

struct PackedArchive {
  Fd file;
  int64_t size = 0;
  std::string digest;
};

// Without times and owners, so that equal contents give an equal digest.
PackedArchive pack_archive(const Inventory& inventory,
                           const std::function<void(int64_t bytes)>& on_progress);

// Refuses anything but files, directories and symbolic links, a name that leads out of the archive
// or through a link, and contents of more than `limit` bytes. It may be compressed with gzip.
void check_archive(int file, int64_t limit);

// Makes the same checks, and never follows a link. `directory` exists and is empty, and `file` may
// be a pipe. Files keep their times, if the archive has any.
void unpack_archive(int file, const std::string& directory);

// Calls `take` with the pieces of each file's content, and with an empty one at its end.
void read_archived_files(
    int file, const std::function<void(const std::string& path, std::string_view bytes)>& take);

// The paths of the files and links in `directory` that still have the content of the archive's.
Strings unchanged_since_unpacking(int file, const std::string& directory);

}  // namespace covey
